"""Children drawn from what all forward passes so far say about each superpixel.

A pass is too dear to spend on blind mutation. A Bayesian linear model gives each superpixel an effect: it
starts from where the concepts lie, expects neighbours to be alike, and trusts passes more the closer they
are to the present favourite. Each child is the best few regions under one draw of those effects, which is
Thompson sampling.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from elsewise.arrays import Bools, Floats
from elsewise.images.counterfactuals.space import MOST_REGIONS, REGION_COST, Regions
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.randomness import RandomStreams

CHILDREN = 5
_REACH = 0.1
"""The share of the side over which effects are alike."""
_SPREAD = 3.0
"""An effect is uncertain by this many times its expected size, since concepts are only a first guess."""
_NOISE, _DRIFT = 0.03, 0.1
"""A network is not linear. Its departure has a floor, and grows with the distance between two candidates."""
_BOLDNESS = 0.7
"""Children range from the best guess to a draw this many deviations from it."""
_FIRST_SHARES = 1.0, 0.65, 0.4, 0.25, 0.15
"""The first children follow the concepts alone, with these shares of the allowed area."""
_WITHOUT_RIM = 0.9
"""The share of the allowed area that superpixels may take, since smoothing adds a rim."""
_THRIFT = 0.0, 0.5, 1.0
"""Regions are picked by effect over area to each of these powers, and the best outcome is taken."""


class Proposer:
    """Effects are in shares of the whole way that the network has to go."""

    def __init__(self, regions: Regions, heat: Floats) -> None:
        """`heat` is each superpixel's share of the evidence."""
        superpixels = regions.superpixels
        self._regions, self._areas, self._heat = regions, superpixels.areas, heat
        self._most_area = _WITHOUT_RIM * regions.most_area
        self._members = regions.members.astype(np.float32)
        self._covered, self._progress = np.zeros((1, len(heat)), bool), np.zeros(1)
        salience = superpixels.contrast / (superpixels.contrast.sum() or 1)
        self._weight = (self._areas + heat + salience) / 3
        near = np.exp(-cdist(superpixels.centres, superpixels.centres, "sqeuclidean") / (2 * _REACH**2))
        alike = np.outer(self._weight, self._weight) * (near + np.eye(len(heat))) / 2
        self._precision = np.linalg.inv(_SPREAD**2 * alike + np.outer(heat, heat))

    def learn(self, covered: Bools, progress: Floats) -> None:
        """`progress` is 0 as the picture is, and 1 with room beyond the cut-off."""
        self._covered, self._progress = (
            np.vstack([self._covered, covered]),
            np.append(self._progress, progress),
        )

    def propose(self, bound: Floats, random: RandomStreams) -> Candidates:
        limit = min(float(bound[0]), self._most_area + MOST_REGIONS * REGION_COST)
        if len(self._covered) == 1:
            chosen = [self._best(self._heat, limit * share) for share in _FIRST_SHARES]
        else:
            chosen = self._sampled(limit, bool(np.isfinite(bound[0])), random)
        # An empty child is repaired to the mark alone.
        genes = np.full((len(chosen) + 1, len(self._members)), KEEP)
        for child, regions in zip(genes, chosen, strict=False):
            child[regions] = 1
        return Candidates(np.zeros(len(genes), int), genes)

    def _sampled(self, limit: float, answered: bool, random: RandomStreams) -> list[list[int]]:
        """Around the candidate that came furthest within the cost to beat."""
        affordable = self._covered @ self._areas + REGION_COST <= limit
        focus = int(np.where(affordable, self._progress.clip(max=1.1), -np.inf).argmax())
        steps = self._covered.astype(float) - self._covered[focus]
        trust = 1 / (_NOISE**2 + _DRIFT * (np.abs(steps) @ self._weight) ** 1.5)
        covariance = np.linalg.inv(self._precision + (steps.T * trust) @ steps)
        gains = self._progress - self._progress[focus]
        mean = covariance @ (self._precision @ self._heat + steps.T @ (trust * gains))
        draws = ndtri(random.uniform("effects", CHILDREN, len(mean))[0].clip(1e-9))
        boldness = np.linspace(0.2, 1, CHILDREN)[:, None] * _BOLDNESS
        children = []
        for effects in mean + boldness * draws @ np.linalg.cholesky(covariance).T:
            needed = 1.05 - self._progress[focus] + effects @ self._covered[focus]
            for share in (0.4, 0.6, 0.8, 0.97) if answered else (0.6, 1.0):
                regions = self._best(effects, limit * share)
                if effects @ self._regions.members[regions].any(axis=0) >= needed:
                    break
            children.append(regions)
        return children

    def _best(self, effects: Floats, allowance: float) -> list[int]:
        """Up to three regions with the most effect within the allowed cost, picked greedily."""
        required = list(self._regions.required)
        best, most, taken = required, 0.0, self._members[required].sum(axis=0)
        for thrift in _THRIFT:
            chosen, free, total = list(required), 1 - taken, 0.0
            left = allowance - taken @ self._areas - REGION_COST * len(required)
            for turn in range(len(required), MOST_REGIONS):
                gains, added = self._members @ (effects * free), self._members @ (self._areas * free)
                costs = added + REGION_COST
                fits = (costs <= left) & (added <= self._most_area - self._areas @ (1 - free))
                # The last region uses up what is left.
                worth = gains / costs ** (thrift if turn < MOST_REGIONS - 1 else 0) * fits
                if worth[region := int(worth.argmax())] <= 0:
                    break
                chosen.append(region)
                free, left, total = (
                    free * (1 - self._members[region]),
                    left - costs[region],
                    total + gains[region],
                )
            best, most = (chosen, total) if total > most else (best, most)
        return best
