"""What advice needs if it is to survive a retraining: the trend's backing, room, and round numbers."""

from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.numeric import rounded_to
from elsewise.outcome import Goal
from elsewise.search.candidates import Cells
from elsewise.tables.data.features import Number
from elsewise.tables.data.scales import round_steps
from elsewise.tables.fitted import FittedTable
from elsewise.tables.models.trend import Curves, Trend, marginal_trend, rank_lines, with_steps

# A retraining moves a score more where the model is rough, and where few rows stand behind each feature.
# With this much room for the two, about nine answers in ten survive one. A mean of votes moves less than
# its roughness suggests, which comes mostly from having learnt the reference rows by heart.
_ROUGHNESS_ROOM, _THINNESS_ROOM, _VOTES = 0.9, 2.3, 0.65
# The least room, in log-odds. It is all that a rule-like model needs.
_LEAST_ROOM = 0.25
# A change is beyond doubt if this share of its gain shows among real rows, nearby and overall.
_SEEN = 0.6
# A model is rule-like if it has few scores, and a small tree gives this share of their variance.
_FEW_SCORES, _ROWS_PER_LEAF, _RULE_FIT = 64, 12, 0.99


@dataclass(frozen=True, eq=False)
class Robustness:
    """For the rows on one side of a goal. Scores are on the scale of the goal's slack."""

    trend: Trend
    curves: Curves
    """The trend; how the score goes with each feature among real rows; and that as a line over its ranks."""
    means: Floats
    """Of each feature's part of the trend."""
    room: float
    is_rule: bool
    exact: Bools
    """The features whose thresholds are the model's very rules, and so are not rounded."""
    steps: Floats
    """2 x features: the finest and the coarsest round step, or 0 where values are not rounded."""

    def rounded(
        self, feature: Ints, value: Floats, low: Floats, high: Floats, *, always: bool = False
    ) -> Floats:
        """Two digits, as people say amounts, within each feature's ends. An exact one only if `always`."""
        due = (self.steps[0] > 0) & (always | ~self.exact)
        chosen = np.flatnonzero(due[feature] & np.isfinite(value))
        feature, value = feature[chosen], value.copy()
        inside = value[chosen].clip(low[feature], high[feature])
        step = self.step_at(feature, inside)
        least, most = rounded_to(low[feature], step, np.ceil), rounded_to(high[feature], step, np.floor)
        value[chosen] = np.where(least <= most, rounded_to(inside, step).clip(least, most), inside)
        return value

    def step_at(self, feature: Ints, value: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            step = 10 ** (np.floor(np.log10(np.abs(value))) - 1)
        return np.asarray(step.clip(*self.steps.take(feature, axis=1)))

    def lifts(self, cells: Cells, old: Floats) -> Floats:
        """Curves x changes: how far each change rises on each curve."""
        return self.curves.at(cells.feature, cells.value) - self.curves.at(cells.feature, old)

    def sensible(self, cells: Cells, old: Floats, lifts: Floats) -> Bools:
        """Whether each change helps in the trend, and is more than the rounding of the old value."""
        with np.errstate(invalid="ignore"):
            tiny = np.abs(cells.value - old) < self.step_at(cells.feature, old) / 2
        return np.asarray(self.is_rule | ((lifts[0] > 0) & (~tiny | self.exact[cells.feature])))

    def doubt(self, cells: Cells, old: Floats, lifts: Floats) -> Floats:
        """From 0 to 1: how little of a change's gain shows among real rows, where the other features vary.

        A model often gives one of two related columns the wrong sign, to correct for the other.
        """
        if self.is_rule:
            return np.zeros(len(old))
        gain, nearby, overall = lifts
        slides = np.isfinite(old + cells.value) & self.trend.basis.ordered[cells.feature]
        seen = np.where(slides & ~self.exact[cells.feature], np.minimum(nearby, overall), nearby)
        return np.asarray(1 - np.clip(seen / np.maximum(_SEEN * gain, 1e-12), 0, 1))


def robustness(fitted: FittedTable, goal: Goal, side: int) -> Robustness:
    sample, slack = fitted.scored_sample(goal, side)
    trend, stepped = with_steps(fitted.trends(sample, [slack])[0], sample, slack)
    is_rule = _is_rule(sample, slack)
    exact = is_rule | (stepped & (trend.explained > _RULE_FIT))
    return Robustness(
        trend=trend,
        curves=Curves.of(trend, marginal_trend(trend.basis, sample, slack), rank_lines(trend, sample, slack)),
        means=trend.parts(sample).mean(axis=0),
        room=_room(fitted, goal, slack, trend.roughness, is_rule or bool(exact.any())),
        is_rule=is_rule,
        exact=exact,
        steps=_round_steps(fitted),
    )


def _round_steps(fitted: FittedTable) -> Floats:
    return np.array(
        [
            round_steps(feature.quantiles, feature.scale, feature.step, graded=bool(feature.coarsest))
            if isinstance(feature, Number)
            and feature.kind == "number"
            and not (feature.discrete or str(feature.name) in fitted.policy.steps)
            else (0, 0)
            for feature in fitted.schema.searched
        ],
        float,
    ).T


def _room(fitted: FittedTable, goal: Goal, slack: Floats, roughness: float, has_rules: bool) -> float:
    """Never more than the reference rows at the goal usually have."""
    usual = float(np.median(slack[slack > 0])) * (1 - 1e-6) if (slack > 0).any() else np.inf
    if goal.span:
        usual = min(usual, (goal.span[1] - goal.span[0]) / 4)
    is_chance = goal.outcome.classes is not None and goal.outcome.probabilities
    # An amount's spread is taken to be that of a classifier's log-odds, which is about two.
    unit = 1 if is_chance else float(slack.std()) / 2 or 1
    # The rarer side bounds what the rows can teach.
    rows = 2 * fitted.row_count * float(np.clip(min((slack > 0).mean(), (slack <= 0).mean()), 0.05, 0.5))
    room = (
        _ROUGHNESS_ROOM * np.sqrt(min(roughness / unit, 1)) * (_VOTES if fitted.model.adapter.averages else 1)
    )
    room += _THINNESS_ROOM * np.sqrt(len(fitted.schema.searched) / rows) * (1 if is_chance else 0.5)
    return float(min(unit * max(room * (not has_rules), _LEAST_ROOM * is_chance), usual))


def _is_rule(sample: Floats, slack: Floats) -> bool:
    if len(np.unique(slack)) > min(_FEW_SCORES, len(slack) / 2):
        return False
    from sklearn.tree import DecisionTreeRegressor

    # Ranks, since a tree works in single precision and takes no infinity.
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in sample.T])
    leaves = int(np.clip(len(sample) // _ROWS_PER_LEAF, 8, _FEW_SCORES))
    tree = DecisionTreeRegressor(max_leaf_nodes=leaves, random_state=0).fit(ranks, slack / (slack.std() or 1))
    return bool(tree.score(ranks, slack / (slack.std() or 1)) >= _RULE_FIT)
