"""The counterfactual explanations of a batch of cases."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any, overload

import pandas as pd

from elsewise import store
from elsewise.results.explanation import Explanation, Voice
from elsewise.results.flat import case_frame, flat_fields
from elsewise.results.jsonable import jsonable
from elsewise.results.summary import Summary, summarise

JSON_FORMAT = 1
_PRINTED = 10


@dataclass(frozen=True)
class Run:
    """What a replay needs."""

    seed: int
    target: Any
    cutoffs: tuple[float, ...]
    options: Mapping[str, Any]
    """The keyword arguments of `explain`, other than the target."""
    policy: Mapping[str, Any]
    budget: Mapping[str, Any]
    versions: Mapping[str, str]
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    """Of the `model`, by its scores on fixed reference rows, and of the reference `data`."""


@dataclass(frozen=True)
class Distribution:
    """A feature in the reference data: shares between `edges`, or the shares of `categories`."""

    shares: tuple[float, ...]
    edges: tuple[float, ...] = ()
    ends: tuple[str, str] = ("", "")
    """The lowest and highest value drawn, as text."""
    logarithmic: bool = False
    """Equal lengths of the axis are equal ratios."""
    categories: tuple[Any, ...] = ()
    codes: tuple[float, ...] = ()
    """Numbers that stand for no amount, and so have no place on the axis."""


@dataclass(frozen=True, repr=False, eq=False)
class Explanations(Sequence[Explanation]):
    """One explanation for each case, in the order given."""

    cases: tuple[Explanation, ...]
    counterfactuals: Any
    """The best answer for each case, in the form in which the cases came; the case itself if it has none."""
    run: Run
    voice: Voice = field(default_factory=Voice)
    labels: Mapping[Hashable, str] = field(default_factory=dict)
    distributions: Mapping[Hashable, Distribution] = field(default_factory=dict)
    setting: Mapping[str, str] = field(default_factory=dict)
    """The model, the data, the target, the cut-off, any margin and the policy, in words."""

    @overload
    def __getitem__(self, index: int) -> Explanation: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Explanation, ...]: ...
    def __getitem__(self, index: int | slice) -> Explanation | tuple[Explanation, ...]:
        return self.cases[index]

    def __len__(self) -> int:
        return len(self.cases)

    def text(self, top: int | None = None) -> str:
        """Every explanation, with at most `top` statements for each answer."""
        return "\n\n".join(case.text(top) for case in self.cases)

    def summary(self, by: Iterable[Any] | None = None) -> Summary:
        """The recurring reasons and, given one group for each case, how the groups fare."""
        return summarise(
            self.cases,
            by,
            self.counterfactuals.index if isinstance(self.counterfactuals, pd.DataFrame) else None,
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each case, with its best answer and its reasons."""
        return case_frame(self.cases, self.voice, with_reasons=bool(self.run.options.get("why")))

    def to_dict(self) -> dict[str, Any]:
        cases = [case.to_dict() | flat_fields(case) for case in self.cases]
        return {"format": JSON_FORMAT, **jsonable(self.run), "cases": cases}

    def to_json(self, path: store.AnyPath | None = None) -> str:
        return store.written(json.dumps(self.to_dict(), indent=1, ensure_ascii=False), path)

    def to_html(self, path: store.AnyPath | None = None, *, by: Iterable[Any] | None = None) -> str:
        """One self-contained page."""
        from elsewise.report.counterfactuals import page

        return store.written(page(self, self.summary(by)), path)

    def figures(self, case: int | Explanation = 0) -> dict[str, Any]:
        """The report's drawings as Matplotlib figures: the queue's reasons, and one case."""
        from elsewise.report.figures.counterfactuals import figures

        return dict(figures(self, case if isinstance(case, Explanation) else self[case]))

    def __str__(self) -> str:
        rest = [f"... and {len(self) - _PRINTED:,} more: {self!r}"] if len(self) > _PRINTED else []
        return "\n\n".join([*map(str, self.cases[:_PRINTED]), *rest])

    def __repr__(self) -> str:
        counts = Counter(case.status for case in self.cases)
        return f"Explanations({', '.join(f'{status}={count}' for status, count in counts.items())})"

    def _repr_html_(self) -> str:
        from elsewise.report.page import inline

        return inline(self.to_html())


@cache
def versions() -> dict[str, str]:
    """The releases that an answer can depend on, apart from the model's own library."""
    packages = {name: version(name) for name in ("elsewise", "numpy", "pandas", "scipy", "scikit-learn")}
    return {"python": python_version(), **packages}
