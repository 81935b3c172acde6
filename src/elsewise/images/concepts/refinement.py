"""Nudge concepts toward the CNN's outputs, while each stays the thing that it was.

The projection is trained so that a sparse linear head on the concepts' amounts matches the CNN's soft
outputs. No gradient passes through the CNN, so this works for ONNX too.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.utils.extmath import randomized_svd
from torch.nn.functional import cross_entropy

from elsewise import progress
from elsewise.arrays import Floats
from elsewise.images.concepts.activations import Sample
from elsewise.images.concepts.projection import SPREAD_FLOOR, Projection

LEAST_LIKENESS = 0.92
"""Of a refined map with its unrefined one. It is above 0.9, so that 0.9 holds on new images."""

_STEPS, _BATCH, _MOVE_RATE, _HEAD_RATE = 300, 128, 0.02, 0.05
"""The heads learn faster than the concepts move, so that a move answers to a settled head."""
_DIRECTIONS, _BASIS_CELLS, _PRINCIPAL_SCALE = 96, 8000, 0.15
"""Concepts move along the leading principal components, slowly, since those can fit noise."""
_TYPICAL_LEAD = 3.0
"""Logits are scaled to this typical gap, since some CNNs are timid and some are certain of everything."""
_SPARSITY, _DRIFT, _WALL = 0.01, 0.02, 5
"""Penalties: mild for using many concepts and for any change, steep for nearing `LEAST_LIKENESS`."""
_RETREATS, _RETREAT = 40, 0.85
"""A move that went too far shrinks by this factor, at worst to nothing."""


def refine(
    projection: Projection,
    sample: Sample,
    directions: torch.Tensor,
    logits: Floats,
    random: np.random.Generator,
) -> tuple[Projection, Floats]:
    """The refined projection, and each concept's likeness to what it was."""
    basis, centre = _basis(projection, sample, directions, random)
    count = projection.weights.shape[1]
    both = torch.cat([projection.weights, basis], dim=1)
    cells = sample.through(lambda maps: (projection.rectifier(maps) @ both).flatten(1, 2))
    before, moves = cells[..., :count], cells[..., count:]
    moves -= centre @ basis
    # The constant move is the bias.
    moves[..., -1] = 1
    with torch.inference_mode(False), torch.enable_grad():
        shift, gains = _train(before, moves, _softened(logits), sample.chances, random)
    for _ in range(_RETREATS):
        likeness = _likeness((before + moves @ shift).relu(), before.relu())
        if likeness.min() >= LEAST_LIKENESS:
            break
        shift[:, likeness < LEAST_LIKENESS] *= _RETREAT
    weights, bias = projection.weights + basis @ shift, shift[-1] - centre @ basis @ shift
    return replace(projection, weights=weights * gains, bias=bias * gains), likeness.numpy()


def _basis(
    projection: Projection, sample: Sample, directions: torch.Tensor, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """The ways that a concept may move, of about equal effect on its map, and the mean cell."""
    rows = random.permutation(len(sample.maps))[
        : _BASIS_CELLS // (sample.maps.shape[1] * sample.maps.shape[2])
    ]
    cells = sample.through(projection.rectifier, rows).flatten(0, 2)
    centre = cells.mean(0)
    seed = int(random.integers(2**31))
    principal = randomized_svd((cells - centre).numpy(), _DIRECTIONS, n_iter=2, random_state=seed)[2]
    basis = torch.cat(
        [torch.from_numpy(principal.T), directions / directions.norm(dim=0).clamp(min=1e-30)], 1
    )
    spread = ((cells - centre) @ basis).std(0)
    basis = basis / (spread + SPREAD_FLOOR * spread.mean()).clamp(min=1e-12)
    basis[:, : len(principal)] *= _PRINCIPAL_SCALE
    return torch.cat([basis, torch.zeros(len(basis), 1)], dim=1), centre


def _softened(logits: Floats) -> torch.Tensor:
    best, second = -np.sort(-logits, axis=1)[:, :2].T
    return torch.from_numpy(logits * _TYPICAL_LEAD / max(np.median(best - second), 1e-9)).float().softmax(1)


def _train(
    before: torch.Tensor,
    moves: torch.Tensor,
    wanted: torch.Tensor,
    chances: Floats,
    random: np.random.Generator,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each concept's move and gain.

    Beside the free head there is a contest, in which every class has one concept and the largest amount
    wins. It puts those concepts on one scale, so that "more of A than of B" means something.
    """
    count, classes = before.shape[2], wanted.shape[1]
    amounts = before.relu().mean(1)
    centre, spread = amounts.mean(0), amounts.std(0).clamp(min=1e-6)
    correlation = ((amounts - centre) / spread).T @ (wanted - wanted.mean(0)) / wanted.std(0).clamp(min=1e-6)
    contest, champions = linear_sum_assignment(-correlation.T.numpy())

    shift, gains = torch.zeros(moves.shape[2], count, requires_grad=True), (-spread.log()).requires_grad_()
    head, prior = torch.zeros(count, classes, requires_grad=True), torch.zeros(classes, requires_grad=True)
    optimiser = torch.optim.Adam(
        [{"params": [shift], "lr": _MOVE_RATE}, {"params": [gains, head, prior], "lr": _HEAD_RATE}]
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, _STEPS)
    with progress.step("Refining concepts", _STEPS) as advance:
        for rows in random.choice(len(before), (_STEPS, _BATCH), p=chances):
            maps = (before[rows] + moves[rows] @ shift).relu()
            amounts, likeness = maps.mean(1), _likeness(maps, before[rows].relu())
            loss = (
                cross_entropy((amounts - centre) / spread @ head + prior, wanted[rows])
                + cross_entropy((amounts * gains.exp())[:, champions], wanted[rows][:, contest])
                + _SPARSITY * head.norm(dim=1).sum()
                + (_DRIFT * (1 - likeness) + _WALL * (LEAST_LIKENESS + 0.01 - likeness).relu()).sum()
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            advance(1)
    return shift.detach(), gains.detach().exp()


def _likeness(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Each concept's correlation over all cells. A map that is flat on both sides has not changed."""
    one, other = (maps.flatten(0, 1) - maps.mean((0, 1)) for maps in (one, other))
    return ((one * other).sum(0) + 1e-6) / (one.square().sum(0) * other.square().sum(0) + 1e-12).sqrt()
