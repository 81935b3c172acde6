"""One call of `explain`, checked and prepared for its chunks."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from elsewise.errors import Argument, ElsewiseError, check_whole
from elsewise.outcome import Goal
from elsewise.results.explanation import Voice
from elsewise.results.explanations import Run, versions
from elsewise.search.problem import Budget
from elsewise.tables.counterfactuals.constraints import Constraints
from elsewise.tables.counterfactuals.objectives import Objective, Similarity
from elsewise.tables.counterfactuals.proposals import Proposals
from elsewise.tables.fitted import FittedTable

MOST_ANSWERS = 20
# A chunk's candidates should stay near the processor's cache, and far from the end of memory.
_CHUNK_ROWS, _CHUNK_GENES = 256, 6_000_000


@dataclass(frozen=True)
class Scope:
    """What may change, and where to look first."""

    constraints: Constraints
    proposals: Proposals


@dataclass(frozen=True)
class Query:
    fitted: FittedTable
    goal: Goal
    budget: Budget
    objective: Objective
    count: int
    why: bool
    dtypes: tuple[Any, ...]
    """Of the rows, which the answers must fit."""

    def __post_init__(self) -> None:
        check_whole(self.count, 1, MOST_ANSWERS, Argument.given("count", self.count))
        outcome = self.goal.outcome
        if isinstance(self.objective, Similarity) and not (outcome.classes and outcome.probabilities):
            raise ElsewiseError('The similarity objective needs probabilities. Use objective="cost".')

    @cached_property
    def action(self) -> Scope:
        return self._scope(Constraints(self.fitted.schema, self.fitted.policy, self._dtypes))

    @cached_property
    def anything(self) -> Scope:
        return self._scope(
            Constraints(self.fitted.schema, self.fitted.policy.unrestricted(), self._dtypes, dates=True)
        )

    @cached_property
    def restricted(self) -> bool:
        """Whether *why* is another question than *what to do*."""
        policy, features = self.fitted.policy, self.fitted.schema.searched
        return dict(policy) != dict(policy.unrestricted()) or any(
            feature.kind == "date" for feature in features
        )

    @cached_property
    def voice(self) -> Voice:
        return Voice.of(self.goal, self.fitted.policy.wording)

    @property
    def chunk_rows(self) -> int:
        budget, width = self.budget, len(self.fitted.schema.features)
        members = (
            max(budget.scan, 4 * width) + budget.children * (budget.generations + 1) + budget.exhaust // 4
        )
        return max(min(_CHUNK_GENES // (members * width), _CHUNK_ROWS), 1)

    def run(self, target: Any) -> Run:
        options = {
            "threshold": self.goal.outcome.threshold,
            "margin": self.goal.margin,
            "count": self.count,
            "why": self.why,
            "objective": asdict(self.objective) or "cost",
        }
        seed, policy = self.fitted.seed, self.fitted.policy.to_dict()
        return Run(seed, target, self.goal.cutoffs, options, policy, asdict(self.budget), versions())

    @property
    def _dtypes(self) -> dict[Any, Any]:
        return dict(zip(self.fitted.schema.dtypes, self.dtypes, strict=True))

    def _scope(self, constraints: Constraints) -> Scope:
        outputs = self.fitted.model.sample_outputs(self.goal.outcome)
        return Scope(constraints, Proposals(constraints, self.fitted.neighbours, self.goal, outputs))
