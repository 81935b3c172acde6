"""The images under audit: their classes, their inputs, and pictures of what the network sees of them."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
import torch
from PIL import Image

from elsewise.arrays import Bools, Ints
from elsewise.images.data.geometry import View
from elsewise.images.data.sources import name_of
from elsewise.images.regions.close_up import outlined, thumbnail
from elsewise.images.state import FittedState
from elsewise.outcome import class_positions
from elsewise.results.audit import Exhibit
from elsewise.results.shares import Share

_PICTURE = 192


@dataclass(frozen=True, eq=False)
class Cases:
    """`state.measured` holds the images, which need not be those that the state was fitted on."""

    state: FittedState
    _inputs: dict[int, torch.Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.decisions)

    @cached_property
    def decisions(self) -> Ints:
        return self.state.decisions

    @cached_property
    def labels(self) -> Ints:
        """Positions in the classes, and -1 where there is no label."""
        return class_positions(self.state.measured.labels, self.state.classifier.scores.classes)

    @cached_property
    def classings(self) -> list[Ints]:
        """A shortcut goes with the labels in training. Where it no longer does, it goes with the answers."""
        return [self.labels, self.decisions] if len(set(self.labels) - {-1}) > 1 else [self.decisions]

    @cached_property
    def discovering(self) -> Bools:
        """Half of the families. The others confirm what is found in these."""
        distinct, place = np.unique(self.state.measured.families, return_inverse=True)
        return np.asarray(np.random.default_rng(self.state.seed).permutation(len(distinct))[place] % 2 == 0)

    def shuffled(self, wanted: Bools) -> Ints:
        rows = np.random.default_rng(self.state.seed).permutation(len(self))
        return np.asarray(rows[wanted[rows]])

    def recipients(self, label: int, lacking: Bools) -> Ints:
        """Images that could be turned into a class, and had no part in discovering what might turn them."""
        return self.shuffled(lacking & ~self.discovering & (self.decisions != label) & (self.labels != label))

    def called(self, label: int) -> str:
        return f'"{self.state.classifier.scores.classes[label]}"'

    def occurrence(self, shown: Bools, known: Bools, label: int, classing: int) -> str:
        """How common something is in a class and outside it, among the images where that is `known`."""
        classes = self.classings[classing]
        others = known & (classes != label) & (classes >= 0)
        own, rest = Share.of(shown[known & (classes == label)]), Share.of(shown[others])
        names = np.unique(classes[others])
        called = self.called(names[0]) if len(names) == 1 else "the others"
        whose = "what the model calls " * (classes is self.decisions)
        return f"{own} of {whose}{self.called(label)} and {rest} of {called}"

    def listed(self, rows: Ints) -> tuple[str, ...]:
        return tuple(name_of(self.state.measured.sources[row], row) for row in rows.tolist())

    def title(self, row: int) -> str:
        return name_of(self.state.measured.sources[row], row, short=True)

    def input(self, row: int) -> torch.Tensor:
        if row not in self._inputs:
            self._inputs[row] = self.state.classifier.pipeline.input(self.state.measured.sources[row])
        return self._inputs[row]

    def seen(self, row: int) -> Image.Image:
        """The part of a picture that the network gets, at the size at which it gets it."""
        pixels = self.state.classifier.pipeline.glance(self.state.measured.sources[row])
        return in_view(pixels.picture, self.state.classifier.view(pixels.size), self.input(row))

    def exhibit(
        self, row: int, details: dict[str, str], region: Bools | None = None, shown: Image.Image | None = None
    ) -> Exhibit:
        """`region` is over the input, and is outlined. `shown` takes the place of the image as it is."""
        small = thumbnail(shown or self.seen(row), _PICTURE)
        regions = [] if region is None else [scaled(region, (small.height, small.width))]
        return Exhibit(self.title(row), tuple(details.items()), outlined(small, regions))


def in_view(picture: Image.Image, view: View, like: torch.Tensor) -> Image.Image:
    """A picture that is laid out as a file is, cut and scaled as an input."""
    picture = picture.reduce(max(1, min(picture.size) // max(like.shape[1:])))
    box = np.array([view.left, view.top, view.right, view.bottom]) * np.tile(picture.size, 2)
    size = like.shape[2], like.shape[1]
    return picture.transform(size, Image.Transform.EXTENT, tuple(box), Image.Resampling.BILINEAR)


def scaled(mask: Bools, shape: tuple[int, ...]) -> Bools:
    """A mask at another height and width."""
    return np.asarray(cv2.resize(mask.astype(np.float32), shape[::-1]) >= 0.5)
