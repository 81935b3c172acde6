"""Suggest a name for each concept, by matching crops at its peaks against a list of words.

A wrong name misleads more than none. So a word must suit the kind of picture, lead for most of the crops,
and tell them from the same places in images that lack the concept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from PIL import Image

from elsewise import progress
from elsewise.arrays import Floats
from elsewise.errors import ElsewiseError, require_extra
from elsewise.images.regions.close_up import CloseUp, thumbnail
from elsewise.images.state import FittedState
from elsewise.results.concepts import Concept

Matcher: TypeAlias = Callable[[Sequence[Image.Image], Sequence[str]], Floats]
"""Pictures x words: how well each pair goes together, as logits."""
Box: TypeAlias = tuple[float, float, float, float]

MODEL = "google/siglip-base-patch16-224"
_CROPS, _FEWEST_CROPS, _WHOLE_PICTURES = 8, 4, 6
_CROP_SIDE, _PICTURE_SIDE = 0.375, 600
_ANY_SCENE, _LEAST_SCENE_SHARE = "anything", 1 / 3
_LEADING, _LEAST_VOTES = 3, 0.6
"""A word must be among so many first for this share of the crops."""
_LEAST_AUC = 0.8
"""The share of pairs of a crop and a control in which the word fits the crop better."""
_VAGUE = {"shadow", "glare", "plain background"}
"""They fit any dark, bright or empty patch. Where one fits best, no built-in word is right."""
_BATCH = 8


@dataclass(frozen=True)
class _Crops:
    """A concept at its peaks, and the same places in images that lack it."""

    showing: Sequence[Image.Image]
    controls: Sequence[Image.Image]


@cache
def vocabulary() -> dict[tuple[str, ...], list[str]]:
    """The words that are tried unless the user gives others, under the kinds of picture that they suit."""
    sections: dict[tuple[str, ...], list[str]] = {}
    for line in files("elsewise.images.regions").joinpath("words.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            words = sections[tuple(line.strip("[]").split(", "))] = []
        elif line and not line.startswith("#"):
            words.append(line)
    return sections


def named(state: FittedState, words: Sequence[str] | None, match: Matcher) -> tuple[Concept, ...]:
    """The concepts with suggested names. A name that a person gave stays, and is not suggested again."""
    if words is not None and (isinstance(words, str) or not len(words)):
        raise ElsewiseError(f"words is {words!r}. Pass a list of words or phrases.")
    concepts = state.concepts
    plain = {each.id: state.extractor.measures.plain_name(each.id, each.place) for each in concepts}
    free = [concept for concept in concepts if concept.suggested or concept.name == plain[concept.id]]
    if not free:
        return concepts
    taken = [concept.name for concept in concepts if concept not in free]
    rows = np.random.default_rng(state.seed).permutation(state.measured.parts.fit).tolist()
    crops = [_crops(state, concept.id, rows) for concept in free]
    wholes = [_picture(state, row) for row in rows[:_WHOLE_PICTURES]]
    renamed = {
        concept.id: replace(concept, name=name or plain[concept.id], suggested=name is not None)
        for concept, name in zip(free, _suggested(wholes, crops, words, taken, match), strict=True)
    }
    return tuple(renamed.get(concept.id, concept) for concept in concepts)


def _suggested(
    wholes: Sequence[Image.Image],
    crops: Sequence[_Crops],
    words: Sequence[str] | None,
    taken: Sequence[str],
    match: Matcher,
) -> list[str | None]:
    """One word per concept, or None. No word is used twice."""
    scenes = list(dict.fromkeys(scene for own in vocabulary() for scene in own if scene != _ANY_SCENE))
    built_in = (word for own in vocabulary().values() for word in own)
    phrases = list(dict.fromkeys([*(words or ()), *built_in, *scenes]))
    groups = [wholes, *(group for own in crops for group in (own.showing, own.controls))]
    logits = match([picture for group in groups for picture in group], phrases)
    parts = np.split(logits, np.cumsum([len(group) for group in groups])[:-1])
    of_wholes, *tables = (pd.DataFrame(part, columns=phrases) for part in parts)
    suitable = _suitable(of_wholes[scenes])
    # The built-in words compete with the user's too, or the least wrong of a short list would always win.
    rivals, names = list(dict.fromkeys([*(words or ()), *suitable])), list[str | None]()
    for showing, controls in zip(tables[::2], tables[1::2], strict=True):
        fitting = _fitting(showing[rivals], controls[rivals])
        allowed = set(words or takewhile(lambda word: word not in _VAGUE, fitting)) - {*taken, *names}
        names.append(next((word for word in fitting if word in allowed), None))
    return names


def _suitable(logits: pd.DataFrame) -> list[str]:
    """The built-in words that can occur in pictures with these logits for the kinds of picture."""
    kinds = logits.idxmax(axis=1)
    return [
        word
        for scenes, words in vocabulary().items()
        if _ANY_SCENE in scenes or kinds.isin(scenes).mean() >= _LEAST_SCENE_SHARE
        for word in words
    ]


def _fitting(showing: pd.DataFrame, controls: pd.DataFrame) -> list[str]:
    """The words that pass, the best first. Both tables are crops x words."""
    if len(showing) < _FEWEST_CROPS:
        return []
    # Some words go well with every crop of a data set. Half of that lead is taken away.
    own = showing - controls.mean() / 2
    votes = (own.rank(axis=1, ascending=False) <= _LEADING).mean()
    telling = (showing.to_numpy()[:, None] > controls.to_numpy()).mean((0, 1))
    passing = own.mean()[(votes >= _LEAST_VOTES) & (telling >= _LEAST_AUC)]
    return list(passing.sort_values(ascending=False).index)


def _crops(state: FittedState, concept: str, rows: Sequence[int]) -> _Crops:
    """Of these images, the clearest and the faintest. Held-out ones are left to check the name on."""
    areas, strengths = state.areas(concept), state.strengths(concept)
    ranked = sorted(rows, key=lambda row: strengths[row])
    best = [row for row in ranked[::-1][: min(_CROPS, len(rows) // 2)] if areas[row]]
    showing, controls = [], []
    for row, other in zip(best, ranked, strict=False):
        look = CloseUp(state, state.measured.sources[row], sharp=False)
        box = _around_peak(look, concept)
        showing.append(_cropped(look.thumbnail(_PICTURE_SIDE), box))
        controls.append(_cropped(_picture(state, other), box))
    return _Crops(showing, controls)


def _picture(state: FittedState, row: int) -> Image.Image:
    return thumbnail(state.classifier.pipeline.load(state.measured.sources[row]).picture, _PICTURE_SIDE)


def _around_peak(look: CloseUp, concept: str) -> Box:
    """A square around a concept's strongest response, in shares of the picture's sides."""
    size = look.thumbnail().size
    heat = look.heat(concept, size)
    # The middle of the top, since a coarse map's very peak is always at the centre of a cell.
    top = np.argwhere(heat >= 0.85 * heat.max())
    centre = top[np.square(top - np.median(top, axis=0)).sum(1).argmin(), ::-1] / size
    sides = _CROP_SIDE * min(size) / np.array(size)
    left, upper = np.clip(centre - sides / 2, 0, 1 - sides)
    return left, upper, left + sides[0], upper + sides[1]


def _cropped(picture: Image.Image, box: Box) -> Image.Image:
    return picture.crop(tuple(np.rint(np.multiply(box, picture.size * 2)).tolist()))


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
