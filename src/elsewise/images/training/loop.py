"""Training of a network's last convolutions, on the stored output of its frozen part."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn.functional import cross_entropy

from elsewise import progress
from elsewise.arrays import Floats, Ints
from elsewise.images.data.spool import Spool
from elsewise.images.models.devices import training_precision
from elsewise.images.training.network import TunedNetwork, pooled

_BATCH = 32
_LEAST_STEPS = 24
"""On a small set, one pass is too few steps to judge by."""
_RATE, _HEAD_RATE = 2e-4, 1e-3
_DROPOUT = 0.5
"""A head that already fits the training images would otherwise teach the convolutions nothing."""
_GAIN = 0.05
"""The share by which the validation loss must fall for training to go on."""


@dataclass(frozen=True)
class Validation:
    """How the network does on the validation images."""

    loss: float
    accuracy: float

    def clearly_beats(self, other: "Validation") -> bool:
        return self.loss < (1 - _GAIN) * other.loss - 0.002


@dataclass(frozen=True)
class Depth:
    """Training the last k convolutions means training `parameters`, in the stages from `start` on."""

    start: int
    parameters: Sequence[nn.Parameter]


def depths(network: TunedNetwork) -> list[Depth]:
    """The depth of the last convolution, of the last two, and so on, from a real forward pass."""
    calls: list[tuple[int, nn.Module, bool]] = []

    def note(part: nn.Module, _: object, output: torch.Tensor) -> None:
        calls.append((index, part, isinstance(part, nn.Conv2d) and output.shape[-1] > 1))

    value = network.example().to(network.device)
    for index, stage in enumerate(network.stages):  # noqa: B007 (the hook reads it)
        hooks = [part.register_forward_hook(note) for part in stage.modules()]
        value = stage(value)
        for hook in hooks:
            hook.remove()
    return [
        Depth(start, [weights for _, part, _ in calls[at:] for weights in part.parameters(recurse=False)])
        for at, (start, _, convolves) in reversed(list(enumerate(calls)))
        if convolves
    ]


class Trainer:
    """`inputs` holds, for every image, what enters stage `start`."""

    def __init__(
        self, network: TunedNetwork, inputs: Spool, start: int, targets: Ints, validation: Ints, seed: int
    ) -> None:
        self._network, self._inputs, self._start = network, inputs, start
        self._device = network.device
        self._targets, self._validation = targets, validation
        self._training = np.setdiff1d(np.arange(len(targets)), validation)
        self._random = np.random.default_rng(seed)
        # Halfway to balanced: a rare class is learned, without a flood of false alarms.
        self._weights = (len(targets) / np.bincount(targets)) ** 0.5
        self._weights /= self._weights[targets].mean()

    def from_stage(self, start: int) -> "Trainer":
        """The same task with the stages before `start` run once and stored."""
        if start == self._start:
            return self
        frozen = self._network.stages[self._start : start]
        inputs = Spool(frozen(batch.to(self._device)) for batch in self._inputs.batches())
        seed = int(self._random.integers(2**31))
        return Trainer(self._network, inputs, start, self._targets, self._validation, seed)

    def levels(self) -> tuple[Floats, Ints]:
        """Each map's pooled level in each training image, and the images' classes."""
        with torch.no_grad():
            levels = [pooled(self._maps(batch)).cpu() for batch in self._inputs.batches(self._training)]
        return torch.cat(levels).numpy(), self._targets[self._training]

    def fit_head(self, levels: Floats, targets: Ints) -> None:
        """Start the head at its optimum, so that its first errors do not wreck the convolutions."""
        centre, spread = levels.mean(0), levels.std(0)
        spread = spread + spread[spread > 0].mean() if spread.any() else spread + 1
        model = LogisticRegression(C=0.1, max_iter=300)
        model.fit((levels - centre) / spread, targets, sample_weight=self._weights[targets])
        weight, bias = model.coef_, model.intercept_
        if len(weight) == 1:
            weight, bias = np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
        state = {"centre": centre, "spread": spread, "linear.weight": weight, "linear.bias": bias}
        self._network.head.load_state_dict({name: torch.tensor(value) for name, value in state.items()})

    def train(self, depth: Depth, most_rounds: int, title: str) -> tuple[Validation, int]:
        """Train until validation stops improving, and keep the best round. Gives its score and the count."""
        head = list(self._network.head.parameters())
        parameters = [*depth.parameters, *head]
        groups: list[dict[str, Any]] = [{"params": depth.parameters}, {"params": head, "lr": _HEAD_RATE}]
        optimiser = torch.optim.Adam(groups, lr=_RATE, fused=True)
        steps = max(ceil(len(self._training) / _BATCH), _LEAST_STEPS)
        best = previous = self.score()
        for weights in parameters:
            weights.requires_grad_(True)
        for rounds in range(1, most_rounds + 1):
            with progress.step(f"{title}, round {rounds}", steps) as advance:
                self._round(optimiser, steps, advance)
            score = self.score()
            if rounds == 1 or score.loss < best.loss:
                best, state = score, [weights.detach().clone() for weights in parameters]
            if not score.clearly_beats(previous):
                break
            previous = score
        for weights, kept in zip(parameters, state, strict=True):
            weights.requires_grad_(False).copy_(kept).grad = None
        return best, rounds

    def score(self) -> Validation:
        """Loss and accuracy on the validation images."""
        with torch.no_grad():
            logits = torch.cat(
                [self._network.head(self._maps(b)) for b in self._inputs.batches(self._validation)]
            )
        right = logits.argmax(1).cpu().numpy() == self._targets[self._validation]
        return Validation(float(self._loss(logits, self._validation)), float(right.mean()))

    def snapshot(self) -> Callable[[], object]:
        """A function that puts the trainable part back as it is now."""
        tail = nn.ModuleList([self._network.stages[self._start :], self._network.head])
        state = deepcopy(tail.state_dict())
        return lambda: tail.load_state_dict(state)

    def _round(self, optimiser: torch.optim.Optimizer, steps: int, advance: progress.Advance) -> None:
        """The rate rises and falls within a round, so that every round ends on settled weights."""
        passes = ceil(steps * _BATCH / len(self._training))
        order = np.concatenate([self._random.permutation(self._training) for _ in range(passes)])
        rise = steps / 10
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda s: min((s + 1) / rise, 1 - s / steps))
        for rows in order[: steps * _BATCH].reshape(steps, _BATCH):
            optimiser.zero_grad()
            with training_precision(self._device):
                maps = self._maps(self._inputs[rows])
            levels = self._network.head.standardised(maps.float())
            kept = levels.new_tensor(self._random.random(levels.shape) >= _DROPOUT) / (1 - _DROPOUT)
            self._loss(self._network.head.linear(levels * kept), rows).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
            advance(1)

    def _maps(self, batch: torch.Tensor) -> torch.Tensor:
        maps: torch.Tensor = self._network.kept(self._network.stages[self._start :](batch.to(self._device)))
        return maps

    def _loss(self, logits: torch.Tensor, rows: Ints) -> torch.Tensor:
        losses = cross_entropy(
            logits, torch.tensor(self._targets[rows], device=self._device), reduction="none"
        )
        return (losses * losses.new_tensor(self._weights[self._targets[rows]])).mean()
