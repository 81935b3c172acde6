"""Suggest a name for each concept, by matching crops at its peaks against a list of words."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image

from elsewise import progress
from elsewise.arrays import Floats
from elsewise.errors import ElsewiseError, require_extra
from elsewise.images.regions.close_up import CloseUp
from elsewise.images.state import FittedState
from elsewise.results.concepts import Concept

Matcher: TypeAlias = Callable[[Sequence[Image.Image], Sequence[str]], Floats]
"""Pictures x words: how well each pair goes together, as logits."""

MODEL = "google/siglip-base-patch16-224"
_CROPS = 12
_CROP_SIDE = 0.375
_LEAST_VOTES = 0.5
_BATCH = 8


def built_in_words() -> list[str]:
    """The words that are tried unless the user gives others."""
    lines = files("elsewise.images.regions").joinpath("words.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def named(state: FittedState, words: Sequence[str] | None, match: Matcher) -> tuple[Concept, ...]:
    """The concepts with suggested names. A name that a person gave stays, and is not suggested again."""
    if words is not None and (isinstance(words, str) or not len(words)):
        raise ElsewiseError(f"words is {words!r}. Pass a list of words or phrases.")
    concepts = state.concepts
    plain = {
        concept.id: state.extractor.measures.plain_name(concept.id, concept.place) for concept in concepts
    }
    free = [concept for concept in concepts if concept.suggested or concept.name == plain[concept.id]]
    if not free:
        return concepts
    taken = {concept.name for concept in concepts if concept not in free}
    allowed = [word for word in (built_in_words() if words is None else words) if word not in taken]
    crops = [_crops(state, concept.id) for concept in free]
    renamed = {
        concept.id: replace(concept, name=name or plain[concept.id], suggested=name is not None)
        for concept, name in zip(free, suggest_names(crops, allowed, match), strict=True)
    }
    return tuple(renamed.get(concept.id, concept) for concept in concepts)


def _crops(state: FittedState, concept: str) -> list[Image.Image]:
    """From the images that show most of a concept. Held-out ones are left to check the name on."""
    areas, rows = state.areas(concept), state.measured.parts.fit
    best = [row for row in rows[np.argsort(-areas[rows], kind="stable")[:_CROPS]] if areas[row]]
    return [_crop_at_peak(CloseUp(state, state.measured.sources[row]), concept) for row in best]


def _crop_at_peak(look: CloseUp, concept: str) -> Image.Image:
    """A square of the picture around a concept's strongest response."""
    picture = look.thumbnail(600)
    heat = look.heat(concept, picture.size)
    # The middle of the top, since a coarse map's very peak is always at the centre of a cell.
    top = np.nonzero(heat >= 0.85 * heat.max())
    nearest = np.hypot(*(axis - np.median(axis) for axis in top)).argmin()
    side = max(1, round(_CROP_SIDE * min(picture.size)))
    left, upper = (
        int(np.clip(axis[nearest] - side // 2, 0, n - side))
        for axis, n in zip(top[::-1], picture.size, strict=True)
    )
    return picture.crop((left, upper, left + side, upper + side))


def suggest_names(
    crops: Sequence[Sequence[Image.Image]], words: Sequence[str], match: Matcher
) -> list[str | None]:
    """One word per concept, or None where its crops do not agree. No word is used twice."""
    # The built-in words compete with the user's too, or the least wrong of a short list would always win.
    rivals = list(dict.fromkeys([*words, *built_in_words()]))
    logits = match([crop for own in crops for crop in own], rivals)
    each = np.split(logits, np.cumsum([len(own) for own in crops])[:-1])
    # Some words go well with every crop of a data set. Half of that lead is taken away.
    usual = logits.mean(0) / 2
    names: list[str | None] = []
    for own in each:
        names.append(_agreed(own - usual, rivals, [word for word in words if word not in names]))
    return names


def _agreed(logits: Floats, rivals: Sequence[str], allowed: Sequence[str]) -> str | None:
    """The best allowed word, if it is among the first three for most crops and for their mean."""
    if len(logits) < 3:
        return None
    votes = (logits >= np.sort(logits, axis=1)[:, -3:-2]).mean(0)
    leading = np.argsort(-logits.mean(0))[:3]
    return next((rivals[at] for at in leading if rivals[at] in allowed and votes[at] >= _LEAST_VOTES), None)


def siglip(pictures: Sequence[Image.Image], words: Sequence[str]) -> Floats:
    """The default matcher. Its first use downloads about 800 MB."""
    require_extra("names")
    from transformers import AutoModel, AutoProcessor

    try:
        model: Any = AutoModel.from_pretrained(MODEL).eval()
        processor: Any = AutoProcessor.from_pretrained(MODEL)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise ElsewiseError(
            f"Cannot fetch {MODEL}. Check the connection to the model hub, or rename by hand."
        ) from error

    def embedded(items: Sequence[Any], embed: Callable[[Sequence[Any]], Any]) -> torch.Tensor:
        parts = []
        for start in range(0, len(items), _BATCH):
            parts.append(embed(items[start : start + _BATCH]).pooler_output)
            advance(len(parts[-1]))
        return torch.nn.functional.normalize(torch.cat(parts))

    prompts = [f"a close-up photo of {word}." for word in words]
    with torch.no_grad(), progress.step("Naming concepts", len(pictures) + len(words)) as advance:
        # SigLIP was trained on text padded to its full length, and misreads anything shorter.
        texts = embedded(
            prompts,
            lambda some: model.text_model(
                **processor(text=some, padding="max_length", truncation=True, return_tensors="pt")
            ),
        )
        images = embedded(
            pictures, lambda some: model.vision_model(**processor(images=some, return_tensors="pt"))
        )
        return np.asarray((images @ texts.T * model.logit_scale.exp() + model.logit_bias).numpy())
