"""Nudge concepts toward the CNN's outputs, while each stays the thing that it was.

The read-out is trained so that a sparse linear head on the concepts' amounts matches the CNN's soft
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
from elsewise.images.readout import Readout
from elsewise.images.sample import Sample

LEAST_LIKENESS = 0.92
"""Of a refined map with its unrefined one. It is above 0.9, so that 0.9 holds on new images."""

_STEPS, _BATCH, _DIRECTIONS = 300, 128, 96
_TYPICAL_LEAD = 3.0
"""Logits are scaled to this typical gap, since some CNNs are timid and some are certain of everything."""
_SPARSITY, _DRIFT = 0.01, 0.02


def refine(
    readout: Readout, sample: Sample, directions: torch.Tensor, logits: Floats, random: np.random.Generator
) -> tuple[Readout, Floats]:
    """The refined read-out, and each concept's likeness to what it was."""
    basis, centre = _basis(readout, sample, directions, random)
    count = readout.weights.shape[1]
    both = torch.cat([readout.weights, basis], dim=1)
    cells = sample.through(lambda maps: (readout.rectifier(maps) @ both).flatten(1, 2))
    before, moves = cells[..., :count], cells[..., count:]
    moves -= centre @ basis
    # The constant move is the bias.
    moves[..., -1] = 1
    with torch.inference_mode(False), torch.enable_grad():
        shift, gains = _train(before, moves, _softened(logits), sample.chances, random)
    for _ in range(40):
        likeness = _likeness((before + moves @ shift).relu(), before.relu())
        if likeness.min() >= LEAST_LIKENESS:
            break
        shift[:, likeness < LEAST_LIKENESS] *= 0.85
    weights, bias = readout.weights + basis @ shift, shift[-1] - centre @ basis @ shift
    return replace(readout, weights=weights * gains, bias=bias * gains), likeness.numpy()


def _basis(
    readout: Readout, sample: Sample, directions: torch.Tensor, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """The ways that a concept may move, of about equal effect on its map, and the mean cell."""
    rows = random.permutation(len(sample.maps))[: 8000 // (sample.maps.shape[1] * sample.maps.shape[2])]
    cells = sample.through(readout.rectifier, rows).flatten(0, 2)
    centre = cells.mean(0)
    seed = int(random.integers(2**31))
    principal = randomized_svd((cells - centre).numpy(), _DIRECTIONS, n_iter=2, random_state=seed)[2]
    basis = torch.cat(
        [torch.from_numpy(principal.T), directions / directions.norm(dim=0).clamp(min=1e-30)], 1
    )
    spread = ((cells - centre) @ basis).std(0)
    basis = basis / (spread + 0.1 * spread.mean()).clamp(min=1e-12)
    basis[:, : len(principal)] *= 0.15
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
    kinship = ((amounts - centre) / spread).T @ (wanted - wanted.mean(0)) / wanted.std(0).clamp(min=1e-6)
    contest, champions = linear_sum_assignment(-kinship.T.numpy())

    shift, gains = torch.zeros(moves.shape[2], count, requires_grad=True), (-spread.log()).requires_grad_()
    head, prior = torch.zeros(count, classes, requires_grad=True), torch.zeros(classes, requires_grad=True)
    optimiser = torch.optim.Adam(
        [{"params": [shift], "lr": 0.02}, {"params": [gains, head, prior], "lr": 0.05}]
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
                + (_DRIFT * (1 - likeness) + 5 * (LEAST_LIKENESS + 0.01 - likeness).relu()).sum()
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
