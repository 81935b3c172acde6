"""One call of `explain`, checked and prepared for its chunks."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.errors import Argument, ElsewiseError, suggest
from elsewise.outcome import Goal
from elsewise.results.explanation import Voice
from elsewise.results.explanations import Run, versions
from elsewise.results.setting import goal_in_words, policy_in_words
from elsewise.search.problem import Budget
from elsewise.tables.counterfactuals.constraints import Constraints
from elsewise.tables.counterfactuals.objectives import OBJECTIVES, Objective, Robust, Similarity
from elsewise.tables.counterfactuals.proposals import Proposals
from elsewise.tables.counterfactuals.reasons.baseline import Baseline, Comparison, baseline
from elsewise.tables.counterfactuals.reasons.usual import Options
from elsewise.tables.counterfactuals.robustness import Robustness, robustness
from elsewise.tables.counterfactuals.space import TableSpace
from elsewise.tables.fitted import FittedTable
from elsewise.tables.policy import Policy
from elsewise.tables.provenance import fingerprints, library_versions

MOST_ANSWERS = 20
# A chunk's candidates should stay near the processor's cache, and far from the end of memory.
_CHUNK_ROWS, _CHUNK_GENES = 512, 6_000_000


@dataclass(frozen=True)
class Scope:
    """What may change, and where to look first."""

    constraints: Constraints
    proposals: Proposals


@dataclass(frozen=True)
class Query:
    fitted: FittedTable
    goal: Goal
    dtypes: tuple[Any, ...]
    """Of the rows, which the answers must fit."""
    _: KW_ONLY
    budget: Budget = field(default_factory=Budget)
    objective: Objective = field(default_factory=Robust)
    count: int = 1
    """The answers that are wanted; 0 for the reasons alone."""
    why: bool = True
    compare: Comparison = "all"
    freeze: tuple[str, ...] = ()

    @classmethod
    def of(cls, fitted: FittedTable, goal: Goal, rows: pd.DataFrame, **options: Hashable) -> "Query":
        """The same object for the same question, so that what it has prepared serves again."""
        return fitted.remembered(cls, goal, tuple(rows.dtypes), **options)

    def __post_init__(self) -> None:
        if self.compare not in (groups := get_args(Comparison)):
            raise ElsewiseError(
                Argument.given("compare", self.compare), f" is unknown. {suggest(self.compare, groups)}"
            )
        names = self.fitted.schema.labels
        for name in set(self.freeze) - set(names):
            raise ElsewiseError(
                Argument("freeze"), f" names {name!r}, which is no feature. {suggest(name, names)}"
            )
        outcome = self.goal.outcome
        if isinstance(self.objective, Similarity) and not (outcome.classes and outcome.probabilities):
            raise ElsewiseError('The similarity objective needs probabilities. Use objective="cost".')

    @cached_property
    def action(self) -> Scope:
        return self._scope(Constraints(self.fitted.schema, self._policy, self._dtypes))

    @cached_property
    def anything(self) -> Scope:
        return self._scope(
            Constraints(self.fitted.schema, self.fitted.policy.unrestricted(), self._dtypes, dates=True)
        )

    @cached_property
    def scopes_differ(self) -> bool:
        """Whether `anything` allows more than `action` does."""
        return self._is_limited or any(feature.kind == "date" for feature in self.fitted.schema.searched)

    def space(self, scope: Scope, own: Floats, side: Ints) -> TableSpace:
        fitted, none_taken = self.fitted, np.zeros((len(own), 0, own.shape[1]), bool)
        relations = fitted.schema.relations if isinstance(self.objective, Robust) else fitted.stated
        limits = scope.constraints, scope.proposals, fitted.pairs, relations
        return TableSpace(*limits, own, side, self.budget.scan, none_taken)

    def searched(self, space: TableSpace) -> TableSpace:
        """The space in which the objective looks first."""
        robust = isinstance(self.objective, Robust)
        return replace(space, robustness=self.robustness(int(space.side[0]))) if robust else space

    def robustness(self, side: int) -> Robustness:
        return self.fitted.remembered(robustness, self.goal.bare, side)

    def baseline(self, side: int) -> Baseline:
        return self.fitted.remembered(baseline, self.goal.bare, side, self.compare)

    def options(self, side: int) -> Options:
        if side not in self._options:
            self._options[side] = Options(
                self.baseline(side), self.robustness(side), self.anything.constraints
            )
        return self._options[side]

    @cached_property
    def _options(self) -> dict[int, Options]:
        return {}

    @cached_property
    def voice(self) -> Voice:
        return Voice.of(self.goal, self.fitted.policy.wording, self._is_limited)

    @property
    def chunk_rows(self) -> int:
        budget, width = self.budget, len(self.fitted.schema.features)
        members = (
            max(budget.scan, 4 * width) + budget.children * (budget.generations + 1) + budget.exhaust // 4
        )
        return max(min(_CHUNK_GENES // (members * width), _CHUNK_ROWS), 1)

    def run(self, target: Any) -> Run:
        names = {objective: name for name, objective in OBJECTIVES.items()}
        options = {
            "threshold": self.goal.outcome.threshold,
            "margin": self.goal.margin,
            "count": self.count,
            "why": self.why,
            "compare": self.compare,
            "freeze": self.freeze,
            "objective": asdict(self.objective) or names[self.objective],
        }
        seed, policy = self.fitted.seed, self.fitted.policy.to_dict()
        releases, prints = versions() | library_versions(self.fitted), self.fitted.remembered(fingerprints)
        return Run(seed, target, self.goal.cutoffs, options, policy, asdict(self.budget), releases, prints)

    @cached_property
    def setting(self) -> dict[str, str]:
        limits = self.fitted.policy.to_dict() | {"freeze": self._policy.freeze}
        policy = policy_in_words(limits, self.fitted.schema.labels)
        return {**self.fitted.in_words, **goal_in_words(self.goal), "Policy": policy}

    @property
    def _is_limited(self) -> bool:
        return dict(self._policy) != dict(self._policy.unrestricted())

    @cached_property
    def _policy(self) -> Policy:
        policy = self.fitted.policy
        return policy.model_copy(update={"freeze": (*policy.freeze, *self.freeze)})

    @property
    def _dtypes(self) -> dict[Any, Any]:
        return dict(zip(self.fitted.schema.dtypes, self.dtypes, strict=True))

    def _scope(self, constraints: Constraints) -> Scope:
        outputs = self.fitted.model.sample_outputs(self.goal.outcome)
        return Scope(constraints, Proposals(constraints, self.fitted.neighbours, self.goal, outputs))
