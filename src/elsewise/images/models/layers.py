"""Which outputs of a forward pass lie on a grid over the image, and which of them to read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod, sqrt
from typing import Literal, TypeAlias

import torch

from elsewise.errors import ElsewiseError, suggest

Kind: TypeAlias = Literal["convolution", "linear", "norm", "pool", "other"]
Layout: TypeAlias = Literal["channels first", "channels last", "either", "tokens", "tokens before images"]
Grid: TypeAlias = tuple[int, int]

CLASS_TOKEN = "[0]"
"""After the name of a layer of tokens, this names its class token."""

_MOST_EXTRA_TOKENS = 9
"""A class token and up to eight registers."""
_MOST_TOKEN_CELLS = 8
"""The patches that are paired with a class token are averaged down to twice this many a side."""
_LOCAL = 1.15
"""Cells that lie over a change in the image respond at least this many times as much as the average cell."""


@dataclass(frozen=True)
class Traced:
    """One output in a forward pass, with its whole shape."""

    name: str
    shape: tuple[int, ...]
    kind: Kind


@dataclass(frozen=True)
class Layer:
    """An output that has maps. Where its three axes are equally long, the layout starts as "either"."""

    name: str
    kind: Kind
    channels: int
    grid: Grid
    layout: Layout
    extra_tokens: int = 0
    """Class and register tokens, which come before those of the patches and have no place in the image."""

    @property
    def is_class_token(self) -> bool:
        return bool(self.extra_tokens) and self.name.endswith(CLASS_TOKEN)

    @property
    def output(self) -> str:
        """The name of the output that it is read from."""
        return self.name.removesuffix(CLASS_TOKEN) if self.is_class_token else self.name

    def class_token(self) -> "Layer":
        """Laid over the image at half the patches' resolution, it pairs with them as a coarser layer does."""
        height, width = (min(ceil(side / 2), _MOST_TOKEN_CELLS) for side in self.grid)
        return replace(self, name=self.name + CLASS_TOKEN, grid=(height, width))

    def maps(self, output: torch.Tensor, input_size: Sequence[int]) -> torch.Tensor:
        """Images x channels x height x width."""
        if output.ndim == 4:
            return output.permute(0, 3, 1, 2) if self.layout == "channels last" else output
        tokens = output if self.layout == "tokens" else output.transpose(0, 1)
        if self.is_class_token:
            return tokens[:, 0, :, None, None].expand(-1, -1, *self.grid)
        patches = tokens[:, self.extra_tokens :]
        count = patches.shape[1]
        ideal = sqrt(count * input_size[0] / input_size[1])
        height = min(
            (side for side in range(1, count + 1) if count % side == 0), key=lambda s: abs(s - ideal)
        )
        return patches.reshape(len(patches), height, count // height, -1).permute(0, 3, 1, 2)


def find_layers(outputs: Sequence[Traced], count: int, input_size: Grid) -> list[Layer]:
    """An output of `count` images has maps if its shape fits a grid that the network has made so far."""
    layers: list[Layer] = []
    for output in outputs:
        if len(output.shape) == 4 and output.shape[0] == count:
            layers += _as_planes(output, layers, input_size)
        elif len(output.shape) == 3 and count in output.shape[:2]:
            layers += _as_tokens(output, count, layers, input_size)
    return layers


def _as_planes(output: Traced, earlier: Sequence[Layer], input_size: Grid) -> list[Layer]:
    _, one, two, three = output.shape
    first = Layer(output.name, output.kind, one, (two, three), "channels first")
    if output.kind == "convolution":
        return [first]
    latest = earlier[-1].grid if earlier else input_size
    for grid in (latest, *_halved(latest), *(layer.grid for layer in earlier)):
        if grid == (one, two):
            return [
                Layer(
                    output.name, output.kind, three, grid, "either" if grid == first.grid else "channels last"
                )
            ]
        if grid == first.grid:
            return [first]
    # Pooling and padding make grids of any size. Among tokens, four axes are the heads of an attention.
    return [] if earlier and earlier[-1].layout.startswith("tokens") else [first]


def _as_tokens(output: Traced, count: int, earlier: Sequence[Layer], input_size: Grid) -> list[Layer]:
    layout: Layout = "tokens" if output.shape[0] == count else "tokens before images"
    tokens, channels = output.shape[layout == "tokens"], output.shape[2]
    height, width = input_size
    if earlier and earlier[-1].grid != input_size:
        latest = earlier[-1]
        merged = [grid for grid in _halved(latest.grid) if tokens - prod(grid) in (0, latest.extra_tokens)]
        grids = [latest.grid, *merged, *(layer.grid for layer in earlier if prod(layer.grid) == tokens)]
    else:
        # The patches were cut out without a convolution.
        grids = [
            (height // side, width // side) for side in range(2, height) if not height % side + width % side
        ]
    fitting = [grid for grid in grids if min(grid) > 1 and 0 <= tokens - prod(grid) <= _MOST_EXTRA_TOKENS]
    if not fitting or channels == 1:
        return []
    return [Layer(output.name, output.kind, channels, fitting[0], layout, tokens - prod(fitting[0]))]


def _halved(grid: Grid) -> list[Grid]:
    return [((grid[0] + up) // 2, (grid[1] + up) // 2) for up in (1, 0)]


def with_corner_changed(image: torch.Tensor) -> torch.Tensor:
    """The same input with noise in its top right quarter."""
    changed = image.clone()
    corner = changed[:, : image.shape[1] // 2, image.shape[2] // 2 :]
    low, high = float(image.float().min()), float(image.float().max())
    span = high - low or (1 if image.is_floating_point() else 127)
    corner.copy_(low + span * torch.rand(corner.shape, generator=torch.Generator().manual_seed(0)))
    return changed


def layout_of_cube(change: torch.Tensor) -> Layout:
    """Tell from where an output answers to `with_corner_changed` which of its axes are the image's."""
    half, change = len(change) // 2, change.abs()
    first, last = change[:, :half, half:].mean(), change[:half, half:].mean()
    return "channels last" if last > max(first, _LOCAL * change.mean()) else "channels first"


def named_layer(layers: Sequence[Layer], wanted: str) -> Layer:
    for layer in layers:
        if layer.name == wanted:
            return layer
        if layer.extra_tokens and layer.name + CLASS_TOKEN == wanted:
            return layer.class_token()
    names = [layer.name for layer in reversed(layers)]
    raise ElsewiseError(
        f"No layer {wanted!r} gives maps in this model. {suggest(wanted, names)}", parameter="layer"
    )


def candidate_layers(layers: Sequence[Layer], widths: Sequence[int]) -> list[Layer]:
    """The layer to read at each resolution, latest first.

    A final layer with one map for each column of an output is passed over: it is only the classes again.
    """
    spatial = [layer for layer in layers if min(layer.grid) > 1 and layer.kind != "pool"]
    mixing = [at for at, layer in enumerate(spatial) if _mixes(layer)]
    if not mixing:
        raise ElsewiseError(
            "The model ran no 2-D convolution and made no tokens of patches. "
            "Pass a CNN or a vision transformer."
        )
    if len(mixing) > 1 and spatial[mixing[-1]].channels in widths:
        spatial, mixing = spatial[: mixing[-1]], mixing[:-1]
    grids = dict.fromkeys(spatial[at].grid for at in reversed(mixing))
    return [each for grid in grids for each in _last_of([layer for layer in spatial if layer.grid == grid])]


def _mixes(layer: Layer) -> bool:
    return layer.kind == "convolution" or (layer.kind == "linear" and layer.layout != "channels first")


def _last_of(layers: Sequence[Layer]) -> list[Layer]:
    """A CNN's last layer comes after its activation and residual sum.

    Tokens are read where they are normalised, since a few of them are otherwise many times as large as the
    rest. A transformer has one resolution throughout, so an earlier block stands in for a finer layer: in the
    last ones, a patch of background describes the whole picture as much as itself.
    """
    norms = [layer for layer in layers if layer.kind == "norm" and layer.layout.startswith("tokens")]
    if not norms or not layers[-1].layout.startswith("tokens"):
        return [layers[-1]]
    return list(dict.fromkeys([norms[-1], norms[5 * len(norms) // 6]]))
