"""How much of the decision rests outside the user's zones or masks.

Two images that the model calls differently swap what lies outside. The share of the gap between their
log-odds that goes with the swap is the Shapley value of the outside, and no fill can fake it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image

from elsewise.arrays import Bools, Floats
from elsewise.errors import Argument, ElsewiseError, as_bad_input
from elsewise.images.audit.cases import Cases, in_view, scaled
from elsewise.images.audit.trials import FEWEST_TRIALS
from elsewise.images.concepts.reliance import pasted
from elsewise.images.data.files import is_image
from elsewise.images.data.sources import Source, name_of
from elsewise.images.measurements.zones import zone_masks
from elsewise.images.models.occlusion import log_odds
from elsewise.numeric import mean_interval
from elsewise.results.audit import Estimate, Finding
from elsewise.results.shares import percent

Masks: TypeAlias = str | PathLike[str] | Sequence[Any] | Callable[[Any], Any]
"""A folder of files named as the images are, or a file, an array or None for each image."""

_PAIRS, _IMAGES_PER_PAIR = (16, 60), 12
_MOST, _SHOWN = 0.5, 6
_ADVICE = (
    "Look at what lies outside in these images. If it should not count, crop the images to the {} or vary "
    "their surroundings in training, and train again."
)


@dataclass(frozen=True)
class _Pair:
    row: int
    other: int
    inside: Bools


def masks_in(folder: str | PathLike[str], sources: Sequence[Source]) -> list[Path | None]:
    """Each image's mask, by its name with or without "_mask". Equal names are told apart by their folders."""
    if not Path(folder).is_dir():
        raise ElsewiseError(Argument.given("masks", str(folder)), " is no folder. Name one that holds masks.")
    named: dict[str, list[Path]] = {}
    for path in filter(is_image, sorted(Path(folder).rglob("[!.]*"))):
        named.setdefault(path.stem.removesuffix("_mask"), []).append(path)
    images = [Path(name_of(source, row)) for row, source in enumerate(sources)]
    classes, found = {image.parent.name for image in images}, []
    for image in images:
        fitting = (m for m in named.get(image.stem, ()) if m.parent.name not in classes - {image.parent.name})
        found.append(next(fitting, None))
    if not any(found):
        raise ElsewiseError(
            f"No file in {folder} is named as an image is, such as {images[0].stem}.png. Rename the ",
            Argument("masks"),
            " so.",
        )
    return found


def check_outside(cases: Cases, masks: Sequence[Any] | None) -> tuple[str, list[Finding]]:
    """A sentence on the share, and a finding if that is clearly more than half."""
    noun = "zones" if masks is None else "masks"
    if masks is None and not getattr(cases.state.extractor.measures, "zones", None):
        return "", []
    pairs = list(islice(_pairs(cases, masks), int(np.clip(len(cases) // _IMAGES_PER_PAIR, *_PAIRS))))
    if len(pairs) < FEWEST_TRIALS:
        return (
            f"Too few images have {noun} and a partner of another class to tell what rests outside them.",
            [],
        )
    outside, gaps = _swapped(cases, pairs)
    share = float(outside.sum() / gaps.sum())
    low, high = np.clip(
        share + np.array(mean_interval((outside - share * gaps) / gaps.mean())), 0, 1
    ).tolist()
    share, area = float(np.clip(share, 0, 1)), 1 - float(np.mean([pair.inside.mean() for pair in pairs]))
    text = (
        f"{percent(share)} of the decision rests outside the {noun}, on the other {percent(area)} of the "
        f"picture. That was measured by swapping the outside between {len(pairs)} pairs of images that the "
        "model calls differently."
    )
    if low <= _MOST:
        return text, []
    worst = [pairs[at] for at in np.argsort(-outside / gaps) if outside[at] > _MOST * gaps[at]]
    finding = Finding(
        "shortcut",
        f"{text} Those that rest on it most are listed.",
        _ADVICE.format(noun),
        Estimate(f"of the decision rests outside the {noun}", share, (low, high)),
        severity=share - _MOST,
        cases=cases.listed(np.array([pair.row for pair in worst], int)),
        examples=tuple(
            cases.exhibit(pair.row, {"model": cases.called(cases.decisions[pair.row])}, pair.inside)
            for pair in worst[:_SHOWN]
        ),
    )
    return text, [finding]


def _pairs(cases: Cases, masks: Sequence[Any] | None) -> Iterator[_Pair]:
    """The inside is that of both, lest one image's defect be swapped in as the other's surroundings."""
    random, decisions = np.random.default_rng(cases.state.seed), cases.decisions
    given = np.array([masks is None or masks[row] is not None for row in range(len(cases))])
    for row in cases.shuffled(given).tolist() if len(set(decisions)) > 1 else ():
        if (own := _inside(cases, masks, row)).any():
            other = int(random.choice(np.flatnonzero(decisions != decisions[row])))
            yield _Pair(row, other, own | scaled(_inside(cases, masks, other), own.shape))


def _inside(cases: Cases, masks: Sequence[Any] | None, row: int) -> Bools:
    """Over the network's input."""
    state, mask = cases.state, None if masks is None else _read(masks[row])
    if masks is not None and (mask is None or not mask.any()):
        return np.zeros((1, 1), bool)
    view = state.classifier.view(state.classifier.pipeline.glance(state.measured.sources[row]).size)
    if mask is None:
        zones = zone_masks(getattr(state.extractor.measures, "zones", {}), view)
        return scaled(np.asarray(zones.any(0)), cases.input(row).shape[1:])
    return np.asarray(in_view(Image.fromarray(mask.astype(np.float32)), view, cases.input(row))) > 0


def _read(mask: Any) -> Bools | None:
    # A function's masks are asked for one at a time, since all of them may not fit in memory.
    if (mask := mask() if callable(mask) else mask) is None:
        return None
    with as_bad_input(
        f"The mask {str(mask)[:80]} cannot be read", "Give a picture, or an array of its size."
    ):
        picture = Image.open(mask) if isinstance(mask, str | PathLike) else mask
        is_colour = isinstance(picture, Image.Image) and len(picture.getbands()) > 1
        values = np.asarray(picture.convert("L") if is_colour else picture, np.float32).squeeze()
        if values.ndim != 2:
            raise ValueError(f"it has the shape {values.shape}")
    # Compression leaves faint specks around a region.
    return np.asarray(values > values.max() / 2 * (getattr(picture, "format", None) == "JPEG"))


def _swapped(cases: Cases, pairs: Sequence[_Pair]) -> tuple[Floats, Floats]:
    """For each pair, what the outside adds to the first image's class, and what the whole picture does."""

    def inputs() -> Iterator[torch.Tensor]:
        for pair in pairs:
            own, other = cases.input(pair.row), cases.input(pair.other)
            yield pasted(own, pair.inside, other)
            yield pasted(other, scaled(pair.inside, other.shape[1:]), own)

    swapped = cases.state.classifier.run(inputs())[1].reshape(len(pairs), 2, -1)
    before = cases.state.measured.probabilities[[[pair.row, pair.other] for pair in pairs]]
    own, other, inside_only, outside_only = np.transpose(
        [
            log_odds(four, cases.decisions[pair.row])
            for pair, four in zip(pairs, np.hstack([before, swapped]), strict=True)
        ]
    )
    return (own - inside_only + outside_only - other) / 2, own - other
