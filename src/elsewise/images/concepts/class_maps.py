"""Learn where the evidence for each class lies, from the network's answers for whole images.

This is multiple-instance learning: a class's map must be strong somewhere in the images that the network
gives that class, and quiet everywhere in the others. No gradient passes through the network, so it works
for ONNX too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.concepts.components import Components
from elsewise.images.concepts.projection import ClassMaps, enlarged, evidence_in, strengths

ENOUGH = 4.0
"""The strength at which a class is as likely as not. One clear cell can reach it, and noise cannot."""

_STEPS, _BATCH, _RATE = 120, 96, 0.1
"""The loss is flat after about 100 steps."""
_DECAY = 0.01
"""With less, maps shrink to the one most telling cell of a thing, and fit small sets by heart."""
_CONTEXT_DECAY, _SPARSITY = 0.01, 0.06
"""Both draw the evidence from all over the picture onto eyes and collars. At three times these, lists of
rules lost a point or two of fidelity."""
_PLACES, _PLACE_DECAY = 4, 0.02
"""A smooth bias over so many places a side. Its price keeps it flat unless the network does go by place."""
_FIRST_GAIN, _FIRST_BIAS = 0.5, -2.0
"""Learning starts from the class's own direction, with every cell quiet."""
_UNUSUAL = 1.0
"""And from what stands out, lest a thing in one place be learned as the lack of it in another."""
_TYPICAL_LEAD = 6.0
"""Logits are scaled to this typical gap, since some networks are timid and some are certain of everything."""
_FEW_ERRORS = 0.04
"""As a share of the errors of always answering the commonest class."""


def soft_answers(logits: Floats) -> torch.Tensor:
    """Probabilities at a temperature that is alike for every network."""
    best, second = -np.sort(-logits, axis=1)[:, :2].T
    return torch.from_numpy(logits * _TYPICAL_LEAD / max(np.median(best - second), 1e-9)).float().softmax(1)


@dataclass(frozen=True)
class ClassMapLearner:
    """`wanted` is images x classes. A row sums to less than 1 if its class is none of these."""

    layers: tuple[Components, ...]
    wanted: torch.Tensor
    chances: Floats
    placeless: bool = False
    """The second layer is a class token, which says how much a thing counts but not where it is."""

    def suffices(self, checked: Bools, random: np.random.Generator) -> bool:
        """Whether maps that are learned on the other images give the network's answers for these."""
        weights, bias = self._descend(np.flatnonzero(~checked), True, random)
        said = strengths(self._maps(np.flatnonzero(checked), weights, bias)).argmax(1).numpy()
        answers = self.wanted.argmax(1).numpy()[checked]
        return bool(np.sum(said != answers) <= _FEW_ERRORS * (len(answers) - np.bincount(answers).max()))

    def learn(self, refined: bool, random: np.random.Generator) -> ClassMaps:
        """Unless `refined`, each class keeps its direction, and only the gain and the bias are learned."""
        rows, settled = np.arange(len(self.wanted)), list[torch.Tensor]()
        if self.placeless:
            # Learned together, the class token would give the answers, and the patches could mark anything.
            settled = replace(self, layers=self.layers[:1])._descend(rows, refined, random)[0]
        return self._over_channels(*self._descend(rows, refined, random, settled))

    def _descend(
        self, rows: Ints, refined: bool, random: np.random.Generator, settled: Sequence[torch.Tensor] = ()
    ) -> tuple[list[torch.Tensor], torch.Tensor]:
        """The weights of each layer, and the bias. The first layers keep their `settled` weights."""
        classes = self.wanted.shape[1]
        chances = self.chances[rows] / self.chances[rows].sum()
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            progress.step("Finding evidence", _STEPS) as advance,
        ):
            free = [self._own_directions(layer) for layer in self.layers[len(settled) :]]
            weights = [(_FIRST_GAIN / len(self.layers) * each).requires_grad_() for each in free]
            bias = torch.full((classes,), _FIRST_BIAS, requires_grad=True)
            by_place = torch.zeros(classes, _PLACES, _PLACES, requires_grad=True)
            optimiser = torch.optim.Adam([*weights, bias, by_place], _RATE)
            schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, _STEPS)
            for batch in random.choice(rows, (_STEPS, min(_BATCH, len(rows))), p=chances):
                used = weights if refined else [each * own for each, own in zip(weights, free, strict=True)]
                optimiser.zero_grad()
                loss = self._loss(batch, [*settled, *used], self._placed(bias, by_place))
                torch.autograd.backward(loss + _PLACE_DECAY * by_place.square().mean())
                optimiser.step()
                schedule.step()
                advance(1)
        return [each.detach() for each in (*settled, *weights)], self._placed(bias, by_place).detach()

    def _placed(self, bias: torch.Tensor, by_place: torch.Tensor) -> torch.Tensor:
        return bias + enlarged(by_place, self.layers[0].values.shape[1:3]).movedim(0, -1)

    def unrefined(self) -> ClassMaps:
        """The maps that learning starts from."""
        weights = [_FIRST_GAIN / len(self.layers) * self._own_directions(layer) for layer in self.layers]
        return self._over_channels(weights, torch.full((self.wanted.shape[1],), _FIRST_BIAS))

    def _own_directions(self, layer: Components) -> torch.Tensor:
        classes = self.wanted.shape[1]
        own = pad(torch.eye(classes), (0, 0, layer.principal, classes))
        return torch.cat([own, torch.full((1, classes), _UNUSUAL)])

    def _maps(self, rows: Ints, weights: list[torch.Tensor], bias: torch.Tensor) -> torch.Tensor:
        values = (layer.values.index_select(0, torch.from_numpy(rows)) for layer in self.layers)
        steps = [own @ each for own, each in zip(values, weights, strict=True)]
        context = steps[1] if len(steps) > 1 else torch.zeros(len(rows), 1, 1, bias.shape[-1])
        # The norm of a map that is all zero has no gradient.
        return evidence_in(steps[0] + bias, context) + 1e-6

    def _loss(self, rows: Ints, weights: list[torch.Tensor], bias: torch.Tensor) -> torch.Tensor:
        """The strongest class must be the network's, and each class must be decided by its own map alone."""
        maps, wanted = self._maps(rows, weights, bias), self.wanted[rows]
        scores = strengths(maps) - ENOUGH
        known = wanted.sum(1, keepdim=True)
        return (
            (known[:, 0] * cross_entropy(scores, wanted / known.clamp(min=1e-9), reduction="none")).mean()
            + binary_cross_entropy_with_logits(scores, wanted) * bias.shape[-1] / 2
            + _DECAY * torch.cat(weights).square().sum() / bias.shape[-1]
            + _CONTEXT_DECAY * sum(each.square().sum() for each in weights[1:]) / bias.shape[-1]
            + _SPARSITY * maps.sum(1).mean()
        )

    def _over_channels(self, weights: list[torch.Tensor], bias: torch.Tensor) -> ClassMaps:
        pairs = list(zip(self.layers, weights, strict=True))
        own, *context = (layer.weights @ each for layer, each in pairs)
        bias = bias + sum(layer.bias @ each for layer, each in pairs)
        return ClassMaps(own, context[0] if context else own[:0], bias)
