"""Children drawn from what all forward passes so far say about each patch.

A pass is too dear to spend on blind mutation. A Bayesian linear model gives each patch an effect: it
starts from where the concepts lie, expects neighbours to be alike, and trusts passes more the closer
they are to the present favourite. Each child is the best buy under one draw of those effects.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from elsewise.arrays import Bools, Floats
from elsewise.images.counterfactuals.superpixels import Patches
from elsewise.images.models.occlusion import FILLS
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.randomness import RandomStreams

CHILDREN = 8
_REACH = 0.12
_SPREAD, _NOISE, _DRIFT, _BOLDNESS = 2.5, 0.03, 0.2, 0.35


class Proposer:
    def __init__(self, patches: Patches, heat: Floats) -> None:
        """`heat` is each patch's share of the evidence for the present class."""
        self._patches, self._heat = patches, heat
        self._hidden = np.zeros((1, len(heat)), bool)
        self._by_fill: Floats = np.zeros((1, len(FILLS)))
        near = np.exp(-cdist(patches.centres, patches.centres, "sqeuclidean") / (2 * _REACH**2))
        scale = _SPREAD * (patches.areas + heat) / 2
        covariance = np.outer(scale, scale) * (0.5 * near + 0.5 * np.eye(len(heat))) + 4 * np.outer(
            heat, heat
        )
        self._precision = np.linalg.inv(covariance)

    def learn(self, genes: Floats, progress: Floats) -> None:
        """`progress` has a column for each fill: 0 as the picture is, 1 at the cut-off, NaN if untried."""
        self._hidden = np.vstack([self._hidden, ~np.isnan(genes)])
        self._by_fill = np.vstack([self._by_fill, progress])

    @property
    def harder_fill(self) -> int:
        """A flip needs both fills, so passes are best spent on the one that lags."""
        return int(self._ease.argmin())

    @property
    def _ease(self) -> Floats:
        """How far each fill got on the latest candidates that had both, next to the harder one."""
        both = self._by_fill[~np.isnan(self._by_fill).any(axis=1)][-3:].sum(axis=0).clip(0.1)
        return np.asarray(both / both.min())

    @property
    def _progress(self) -> Floats:
        lone = np.isnan(self._by_fill).any(axis=1, keepdims=True)
        return np.asarray(np.fmin.reduce(self._by_fill / np.where(lone, self._ease, 1), axis=1))

    def advise(self, bound: Floats, random: RandomStreams) -> Candidates:
        areas, limit = self._patches.areas, min(float(bound[0]), self._patches.most_area)
        if len(self._hidden) == 1:
            return self._knapsack(np.tile(self._heat, (6, 1)), limit * 0.6 ** np.arange(6))
        focus, progress = self._focus(limit)
        effects = self._effects(focus, progress, random)
        needed = 1.05 - progress + effects @ focus
        order = np.argsort(-effects / areas, axis=1)
        gained, spent = np.take_along_axis(effects, order, 1).cumsum(axis=1), areas[order].cumsum(axis=1)
        enough = np.where(gained >= needed[:, None], spent, np.inf).min(axis=1)
        return self._knapsack(effects, np.clip(enough + 1e-9, 0.5 * limit, limit - 1e-9))

    def _focus(self, limit: float) -> tuple[Bools, float]:
        """The pass that came furthest within the area to beat."""
        affordable = self._hidden @ self._patches.areas <= limit + 1e-9
        best = int(np.where(affordable, self._progress, -np.inf).argmax())
        return self._hidden[best], float(self._progress[best])

    def _effects(self, focus: Bools, progress: float, random: RandomStreams) -> Floats:
        steps = self._hidden.astype(float) - focus
        trust = 1 / (_NOISE**2 + _DRIFT * (np.abs(steps) @ (self._patches.areas + self._heat) / 2) ** 1.5)
        covariance = np.linalg.inv(self._precision + (steps.T * trust) @ steps)
        mean = covariance @ (self._precision @ self._heat + steps.T @ (trust * (self._progress - progress)))
        draws = ndtri(random.uniform("effects", CHILDREN, len(mean))[0].clip(1e-9))
        boldness = _BOLDNESS * np.linspace(0, 2, CHILDREN)[:, None]
        return np.asarray(mean + boldness * draws @ np.linalg.cholesky(covariance).T)

    def _knapsack(self, effects: Floats, allowances: Floats) -> Candidates:
        areas = self._patches.areas
        genes = np.full(effects.shape, KEEP)
        for child, effect, left in zip(genes, effects, allowances, strict=True):
            for patch in np.argsort(-effect / areas)[: (effect > 0).sum()]:
                if areas[patch] <= left:
                    child[patch], left = 1, left - areas[patch]
        return Candidates(np.zeros(len(genes), int), genes)
