"""Children drawn from what all forward passes so far say about each patch.

A pass is too dear to spend on blind mutation. A Bayesian linear model gives each patch an effect: it
starts from where the concepts lie, expects neighbours to be alike, and trusts passes more the closer
they are to the present favourite. Each child is the best buy under one draw of those effects.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from elsewise.arrays import Bools, Floats
from elsewise.images.counterfactual_patches import Patches
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.dice import Dice

CHILDREN = 8
_REACH = 0.12
_SPREAD, _NOISE, _DRIFT, _BOLDNESS = 2.5, 0.03, 1.0, 0.6


class Adviser:
    def __init__(self, patches: Patches, heat: Floats) -> None:
        """`heat` is each patch's share of the evidence for the present class."""
        self._patches, self._heat = patches, heat
        self._hidden: list[Bools] = [np.zeros(len(heat), bool)]
        self._progress = [0.0]
        near = np.exp(-cdist(patches.centres, patches.centres, "sqeuclidean") / (2 * _REACH**2))
        scale = _SPREAD * (patches.areas + heat) / 2
        covariance = np.outer(scale, scale) * (0.5 * near + 0.5 * np.eye(len(heat))) + 4 * np.outer(
            heat, heat
        )
        self._precision = np.linalg.inv(covariance)

    def learn(self, genes: Floats, progress: float) -> None:
        """`progress` is 0 for the picture as it is, and 1 at the cut-off."""
        self._hidden.append(~np.isnan(genes))
        self._progress.append(progress)

    def advise(self, bound: Floats, dice: Dice) -> Candidates:
        areas, limit = self._patches.areas, min(float(bound[0]), self._patches.most_area)
        if len(self._hidden) == 1:
            return self._best_buys(np.tile(self._heat, (6, 1)), limit * 0.6 ** np.arange(6))
        focus, progress = self._focus(limit)
        effects = self._effects(focus, progress, dice)
        needed = 1.05 - progress + effects @ focus
        order = np.argsort(-effects / areas, axis=1)
        gained, spent = np.take_along_axis(effects, order, 1).cumsum(axis=1), areas[order].cumsum(axis=1)
        enough = np.where(gained >= needed[:, None], spent, np.inf).min(axis=1)
        return self._best_buys(effects, np.clip(enough + 1e-9, 0.5 * limit, limit - 1e-9))

    def _focus(self, limit: float) -> tuple[Bools, float]:
        """The pass that came furthest within the area to beat."""
        affordable = np.array(self._hidden) @ self._patches.areas <= limit + 1e-9
        best = int(np.where(affordable, self._progress, -np.inf).argmax())
        return self._hidden[best], self._progress[best]

    def _effects(self, focus: Bools, progress: float, dice: Dice) -> Floats:
        steps = np.array(self._hidden, float) - focus
        trust = 1 / (_NOISE**2 + _DRIFT * (np.abs(steps) @ (self._patches.areas + self._heat) / 2) ** 1.5)
        covariance = np.linalg.inv(self._precision + (steps.T * trust) @ steps)
        mean = covariance @ (
            self._precision @ self._heat + steps.T @ (trust * (np.array(self._progress) - progress))
        )
        draws = ndtri(dice.uniform("effects", CHILDREN, len(mean))[0].clip(1e-9))
        boldness = _BOLDNESS * np.linspace(0, 2, CHILDREN)[:, None]
        return np.asarray(mean + boldness * draws @ np.linalg.cholesky(covariance).T)

    def _best_buys(self, effects: Floats, allowances: Floats) -> Candidates:
        areas = self._patches.areas
        genes = np.full(effects.shape, KEEP)
        for child, effect, left in zip(genes, effects, allowances, strict=True):
            for patch in np.argsort(-effect / areas)[: (effect > 0).sum()]:
                if areas[patch] <= left:
                    child[patch], left = 1, left - areas[patch]
        return Candidates(np.zeros(len(genes), int), genes)
