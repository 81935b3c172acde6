"""What may change, by how much, and how it is worded."""

from collections.abc import Callable, Iterator
from numbers import Real
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, Literal, Self, TypeAlias, cast

import tomli
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from elsewise.errors import ElsewiseError, as_bad_input, suggest
from elsewise.results.jsonable import jsonable
from elsewise.results.wording import Term, Wording
from elsewise.store import AnyPath

MOST_BYTES = 1_000_000
EVERY_COLUMN = "*"
# Far beyond any data, and small enough that sums and ratios of such numbers do not overflow.
_LARGEST = 1e100


def _within_reach(value: Any) -> Any:
    if isinstance(value, Real) and _LARGEST < abs(cast(float, value)) < float("inf"):
        raise ValueError(f"a number is beyond {_LARGEST:g}. For an open end, write inf.")
    return value


# TOML keys are text, so columns are matched by the text of their name.
Name: TypeAlias = Annotated[
    str, BeforeValidator(lambda name: str(name) if hasattr(name, "__index__") else name)
]
Names: TypeAlias = Annotated[tuple[Name, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Value: TypeAlias = Annotated[Any, AfterValidator(_within_reach)]
Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False), AfterValidator(_within_reach)]
Percentage: TypeAlias = Annotated[str, Field(pattern=r"^\d{1,6}(\.\d+)? ?%$")]
Operation: TypeAlias = Literal["sum", "difference", "product", "ratio", "mean", "min", "max"]
Formula: TypeAlias = Annotated[dict[Operation, Names], Field(min_length=1, max_length=1)]
Phrases: TypeAlias = Annotated[
    Wording, BeforeValidator(lambda words: {"statement": words} if isinstance(words, str) else words)
]


class Link(BaseModel):
    """If `when` moves that way, `then` has to move too."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    when: Name
    moves: Literal["up", "down", "any"] = "up"
    then: Name
    must: Literal["increase", "decrease"] = "increase"
    by: Positive | None = None
    """At least this much; one step if left out."""


class Related(BaseModel):
    """`column` is never above another column, or stays in the range that goes with another's category."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: Name
    at_most: Name | None = None
    within: Name | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.at_most is None) == (self.within is None):
            raise ValueError(f"the relation of {self.column!r} needs either at_most or within.")
        return self


class Policy(BaseModel):
    """Limits and words for counterfactuals. A TOML file has the same keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    freeze: Names = ()
    increase: Names = ()
    decrease: Names = ()
    ranges: dict[Name, tuple[Value, Value]] = {}
    allowed: dict[Name, tuple[Value, ...]] = {}
    max_changes: Annotated[int, Field(ge=1)] | None = None
    max_moves: dict[Name, Positive | Percentage] = {}
    links: tuple[Link, ...] = ()
    relations: tuple[Related, ...] = ()
    unrelated: tuple[Annotated[Names, Field(min_length=1)], ...] = ()
    free: Names = ()
    allow_missing: Names = ()
    allow_filling: Names = ()
    plausible: bool = True

    change_penalty: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.05
    weights: dict[Name, Positive] = {}

    categorical: Names = ()
    order: dict[Name, tuple[Any, ...]] = {}
    steps: dict[Name, Positive] = {}
    special: dict[Name, tuple[float, ...]] = {}
    one_hot: dict[Name, Annotated[Names, Field(min_length=1)]] = {}
    derived: dict[Name, Formula | Callable[[Any], Any]] = {}

    labels: dict[Name, str] = {}
    units: dict[Name, str] = {}
    formats: dict[Name, Annotated[str, Field(pattern=r"^,?\.\d[f%]$")]] = {}
    terms: dict[Name, tuple[Term, ...]] = {}
    phrases: dict[Name, Phrases] = {}
    reasons: dict[Name, str] = {}
    wording: Wording = Wording()

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ElsewiseError(shorten(_first_fault(error), 500)) from None

    @classmethod
    def load(cls, path: AnyPath) -> "Policy":
        """Read a TOML file. Nothing in it is ever run."""
        with as_bad_input(f"Cannot read the policy {path}"), Path(path).open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise ElsewiseError(f"{path} is over {MOST_BYTES:,} bytes, the limit for a policy.")
        with as_bad_input(f"The policy {path} is not valid TOML in UTF-8"):
            text = content.decode("utf-8-sig")
            # Unlike the standard library's copy of it, this parser bounds how deep a file may nest.
            settings = tomli.loads(text)
            if not text.strip():
                raise ElsewiseError(f"{path} is empty, so it would limit nothing. Restore it, or give none.")
            try:
                return cls(**settings)
            except ElsewiseError as error:
                raise ElsewiseError(f"{path}: {error}") from None

    def given(self) -> dict[str, Any]:
        """The settings that were given. A function appears as "function"."""
        settings = self.model_dump(exclude_unset=True, exclude={"derived"})
        if self.derived:
            settings["derived"] = {name: "function" if callable(f) else f for name, f in self.derived.items()}
        return settings

    def to_dict(self) -> dict[str, Any]:
        """Those settings as JSON values."""
        return dict(jsonable(self.given()))

    def unrestricted(self) -> "Policy":
        """The same columns and words, with everything free to vary."""
        limits = (
            "freeze",
            "increase",
            "decrease",
            "ranges",
            "allowed",
            "max_changes",
            "max_moves",
            "allow_filling",
            "links",
            "weights",
        )
        return self.model_copy(update={name: Policy.model_fields[name].default for name in limits})

    def mentions(self) -> Iterator[tuple[str, str]]:
        """Each column that the policy names, with the setting that names it."""
        for setting, value in self:
            if isinstance(value, tuple | dict) and setting not in (
                "links",
                "relations",
                "unrelated",
                "one_hot",
            ):
                yield from ((setting, name) for name in value if (setting, name) != ("special", EVERY_COLUMN))
        yield from (("links", name) for link in self.links for name in (link.when, link.then))
        for each in self.relations:
            yield from (("relations", name) for name in (each.column, each.at_most or each.within or ""))
        yield from (("unrelated", name) for names in self.unrelated for name in names)
        yield from (("one_hot", name) for names in self.one_hot.values() for name in names)
        for formula in self.derived.values():
            if not callable(formula):
                yield from (("derived", name) for names in formula.values() for name in names)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for one, other in (("increase", "decrease"), ("freeze", "free")):
            for name in sorted(set(getattr(self, one)) & set(getattr(self, other))):
                raise ValueError(f"{name!r} is under both {one} and {other}. Keep one.")
        for name, formula in self.derived.items():
            for operation, inputs in () if callable(formula) else formula.items():
                if not inputs or (operation in ("ratio", "difference") and len(inputs) != 2):
                    raise ValueError(f"The {operation} for {name!r} has {len(inputs)} columns. Give two.")
        return self


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    # For a union, pydantic puts the name of the branch that it tried among the keys.
    place = [str(key) for key in fault["loc"] if "[" not in str(key)]
    if fault["type"] == "extra_forbidden":
        owner: type[BaseModel] = Policy
        if len(place) > 1:
            owners: dict[str, type[BaseModel]] = {"links": Link, "terms": Term, "relations": Related}
            owner = owners.get(place[0], Wording)
        return f"The policy has no option {place[-1]!r}. {suggest(place[-1], owner.model_fields)}"
    if fault["type"] == "value_error":
        return f"In the policy, {fault['ctx']['error']}"
    if fault["type"] == "missing":
        return f"In the policy, {'.'.join(place)} is missing. Add it."
    return f"In the policy, {'.'.join(place)} is {repr(fault['input'])[:80]}: {fault['msg']}."
