"""What a network's output is, and how it becomes one probability per class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError, listed, suggest
from elsewise.images.data.labels import as_classes
from elsewise.images.models import hub
from elsewise.images.models.network import tensors_in
from elsewise.numeric import as_printed, roundest
from elsewise.outcome import Outcome, class_positions, is_range
from elsewise.readout import Meaning, Pick, Readout, UnreadableOutput, as_matrix
from elsewise.results.jsonable import as_python

Classes = Sequence[Any] | Mapping[Any, Any]
"""A name for each output, or for each class the outputs that it gathers."""

_AS_AMOUNT = Argument("output", '"amount"')
_SATURATED = 700
"""The largest exponent that a float holds."""


@dataclass(frozen=True)
class Scores:
    """Concepts and rules speak of classes, so an amount is read as two: below a cut, and from it on."""

    classes: tuple[Any, ...]
    output: Literal["logits", "probabilities", "amount"]
    column: int | None = None
    """That output alone is the second of two classes: a sigmoid, or one label of many."""
    threshold: float | None = None
    picks: tuple[Pick, ...] | None = None
    """The way to the scores among several outputs. None takes the logits, or else the first."""
    groups: tuple[tuple[int, ...], ...] = ()
    """The outputs that each class gathers."""
    cut: float = 0.0
    spread: float = 1.0
    """The change in an amount that counts as one unit of log-odds."""
    assumed: bool = False
    """Nothing says that the single output is a logit and no amount."""

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.classes, 0.5 if self.output == "amount" else self.threshold)

    def probabilities(self, said: Any, count: int) -> Floats:
        """Images x classes, in double precision so that near-certain answers keep their odds."""
        if self.picks is None:
            said = (
                said["logits"] if isinstance(said, Mapping) and "logits" in said else next(tensors_in(said))
            )
        matrix = as_matrix(said, count, self.picks or ())[0]
        matrix = matrix if self.column is None else matrix[:, [self.column]]
        if self.output == "amount":
            leads = np.where(np.isfinite(matrix), (matrix - self.cut) / self.spread, np.nan)
            return np.asarray(expit(leads.clip(-_SATURATED, _SATURATED) * [-1, 1]))
        # A log-probability may be minus infinity.
        matrix, names = np.maximum(matrix, -1e30), tuple(range(max(matrix.shape[1], 2)))
        each = Readout(self.output, names).scores(matrix, Outcome(names))
        if not self.groups:
            return each
        gathered = np.column_stack([each[:, group].sum(1) for group in self.groups]) + np.finfo(float).tiny
        return np.asarray(gathered / gathered.sum(1, keepdims=True))

    def amounts(self, probabilities: Floats) -> Floats:
        """The reverse of `probabilities`, for an amount."""
        leads = np.log(probabilities[:, 1]) - np.log(probabilities[:, 0])
        return as_printed((self.cut + self.spread * leads).astype(np.float32))

    def outcome_for(self, target: Any, threshold: float | None) -> Outcome:
        """How to decide for one question, from `judged` scores."""
        threshold = self.threshold if threshold is None else threshold
        if self.output == "amount":
            if is_range(target) or (target is None and threshold is None):
                return Outcome(probabilities=False)
            cut = self.cut if threshold is None else threshold
            return Outcome(self.classes if cut == self.cut else _sides(cut), cut, probabilities=False)
        if self.assumed and is_range(target):
            raise ElsewiseError(
                "The model's one output is read as a logit. For a range of it, make the explainer with ",
                _AS_AMOUNT,
                "; for a range of the probability, with ",
                Argument("classes"),
                ".",
            )
        return Outcome(self.classes, threshold)

    def judged(self, probabilities: Floats, outcome: Outcome) -> Floats:
        """The scores that `outcome_for` decides on."""
        if self.output != "amount":
            return probabilities
        return np.asarray(self.amounts(probabilities)[:, None] * ([-1, 1] if outcome.classes else [1]))

    def truth(self, labels: Sequence[Any], indexed: bool) -> list[Any]:
        """Each label as one of the classes, or None."""
        if self.output == "amount" and (amounts := _as_amounts(labels)) is not None:
            return [None if np.isnan(amount) else self.classes[int(amount >= self.cut)] for amount in amounts]
        return as_classes(labels, self.classes, indexed and self.output != "amount")


@dataclass(frozen=True)
class Stated:
    """What the user and the images' labels say about a model's output."""

    picks: tuple[Pick, ...]
    meaning: Meaning | None
    classes: Classes | None
    label: Any
    threshold: float | None
    labels: Sequence[Any]

    @property
    def seen(self) -> list[Any]:
        """The labels that occur. Sorted folder names are the order that torchvision and Keras train with."""
        distinct = {label for label in self.labels if label is not None}
        return sorted(distinct, key=None if all(isinstance(name, Real) for name in distinct) else str)


def find_picks(said: Any, model: Any, stated: Stated) -> tuple[Pick, ...]:
    """The user's picks. Without any, an output is picked only if it alone has a column for each class."""
    try:
        as_matrix(said, 1, stated.picks)
    except UnreadableOutput:
        parts = (
            said.items()
            if isinstance(said, Mapping)
            else enumerate(said if isinstance(said, tuple | list) else ())
        )
        widths = {key: sum(tensor.numel() for tensor in tensors_in(part)) for key, part in parts}
        count = len(
            stated.classes if stated.classes is not None else hub.declared_classes(model) or stated.seen
        )
        fitting = [key for key, width in widths.items() if width == count > 1]
        if len(fitting) != 1 or set(stated.picks) - {stated.meaning}:
            raise
        return (fitting[0],)
    return stated.picks


def read_scores(sample: Floats, linear: bool, model: Any, stated: Stated) -> Scores:
    """Work out the kind of output from some of it. A `linear` one comes straight from a linear layer."""
    if sample.dtype.kind != "f" or stated.meaning == "labels":
        raise ElsewiseError("The model gives only labels. Pass the one that gives the scores behind them.")
    if getattr(model, "pretrained_cfg", None) and getattr(model, "num_classes", None) == 0 and not linear:
        raise hub.headless("This timm model")
    width = sample.shape[1]
    if width == 1:
        return _of_one(sample, linear, model, stated)
    groups = _groups(model, stated, width)
    names = tuple(groups) or _names(model, stated, width)
    if stated.label is not None and not groups:
        column = _column(stated.label, names)
        pair = replace(
            stated,
            classes=None if stated.meaning == "amount" else (f"not {names[column]}", str(names[column])),
        )
        return replace(_of_one(sample[:, [column]], linear, None, pair), column=column)
    output = _meaning(sample, linear, model, stated, names)
    return Scores(names, output, None, stated.threshold, stated.picks, tuple(groups.values()))


def _meaning(sample: Floats, linear: bool, model: Any, stated: Stated, names: Sequence[Any]) -> Any:
    """Of several columns, which must be rival classes."""
    independent = ElsewiseError(
        f"The model scores {sample.shape[1]} things independently. Name the one to explain: ",
        Argument.given("label", names[0]),
        ".",
    )
    if getattr(getattr(model, "config", None), "problem_type", None) in (
        "multi_label_classification",
        "regression",
    ):
        raise independent
    try:
        known = stated.meaning or ("logits" if linear else None)
        return {"margins": "logits"}.get(
            meaning := Readout.of(sample, known=known, network=True).meaning, meaning
        )
    except UnreadableOutput as error:
        raise independent from error


def _of_one(sample: Floats, linear: bool, model: Any, stated: Stated) -> Scores:
    """A single number is a probability, a logit or an amount."""
    meaning = stated.meaning or ("logits" if linear else Readout.of(sample, network=True).meaning)
    named = stated.classes is not None or len(hub.declared_classes(model)) == 2
    if stated.meaning is None and meaning == "logits" and _is_amount(sample, model, stated, named):
        meaning = "amount"
    if meaning == "amount":
        return _of_amount(sample[:, 0], stated)
    assumed = meaning == "logits" and not (stated.meaning or named or len(stated.seen) == 2)
    output: Any = "probabilities" if meaning == "probabilities" else "logits"
    return Scores(_names(model, stated, 2), output, 0, stated.threshold, stated.picks, assumed=assumed)


def _is_amount(sample: Floats, model: Any, stated: Stated, named: bool) -> bool:
    if stated.threshold is not None and not 0 <= stated.threshold <= 1:
        return True
    if getattr(getattr(model, "config", None), "problem_type", None) == "regression":
        return True
    # Read as a logit, an output of one sign would give every image the same class.
    one_sided = sample.min() > 0 or (sample.max() < 0 and len(stated.seen) != 2)
    return not named and (bool(one_sided) or _as_amounts(stated.labels) is not None)


def _as_amounts(labels: Sequence[Any]) -> Floats | None:
    """The labels as numbers, if they are more than two numbers."""
    try:
        amounts = np.array([np.nan if label is None else float(label) for label in labels])
    except (TypeError, ValueError):
        return None
    return amounts if len(np.unique(amounts)) > 2 + np.isnan(amounts).any() else None


def _of_amount(amounts: Floats, stated: Stated) -> Scores:
    """Without a cut-off, rules tell the upper half from the lower."""
    if (cut := stated.threshold) is None:
        low, high = np.quantile(amounts, [0.4, 0.6])
        cut = float(roundest(np.nextafter(low, np.inf), high) if high > low else amounts.mean())
    names = _sides(cut) if stated.classes is None else _names(None, stated, 2)
    return Scores(
        names, "amount", 0, stated.threshold, stated.picks, cut=cut, spread=float(amounts.std()) / 2 or 1.0
    )


def _sides(cut: float) -> tuple[str, str]:
    return f"below {cut:g}", f"{cut:g} or more"


def _names(model: Any, stated: Stated, count: int) -> tuple[Any, ...]:
    if stated.classes is not None:
        names = tuple(map(as_python, stated.classes))
        if len(set(names)) != count or len(names) != count:
            raise ElsewiseError(
                f"classes names {listed(names)}, but the model tells {count} apart. "
                "Name each once, in the order of its outputs.",
                parameter="classes",
            )
        return names
    candidates = hub.declared_classes(model), stated.seen, hub.pretrained_classes(model)
    return next((tuple(map(as_python, n)) for n in candidates if len(set(n)) == count), tuple(range(count)))


def _column(label: Any, names: Sequence[Any]) -> int:
    """An output by its name, or else by its place."""
    for known in (names, range(len(names))):
        if (place := int(class_positions([label], known)[0])) >= 0:
            return place
    raise ElsewiseError(f"The model has no label {label!r}. {suggest(label, names)}")


def _groups(model: Any, stated: Stated, width: int) -> dict[Any, tuple[int, ...]]:
    """The outputs that each class gathers, if the user's classes are not simply the outputs."""
    if stated.classes is None:
        return {}
    names = _names(model, replace(stated, classes=None), width)
    # A torchvision model or an ONNX file does not say that it has ImageNet's classes. The user's names do.
    names = tuple(hub.imagenet_classes()) if names == tuple(range(1000)) else names
    known = (
        hub.IMAGENET_GROUPS if width == 1000 and str(names[281]).startswith(("tabby", "n02123045")) else {}
    )
    if not isinstance(stated.classes, Mapping) and not (known and len(stated.classes) < width):
        return {}
    given = stated.classes if isinstance(stated.classes, Mapping) else {name: name for name in stated.classes}
    groups = {name: _members(members, names, known) for name, members in given.items() if members is not ...}
    taken = [place for group in groups.values() for place in group]
    rest = tuple(sorted(set(range(width)) - set(taken)))
    groups = {as_python(name): groups.get(name, rest) for name in given}
    places = [place for group in groups.values() for place in group]
    if len(groups) < 2 or not all(groups.values()) or len(set(places)) < len(places):
        raise ElsewiseError(
            f"The classes {listed(groups)} are too few, empty or overlapping. "
            "Give two or more, with each output in one at most.",
            parameter="classes",
        )
    return groups


def _members(members: Any, names: Sequence[Any], known: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    listing = [members] if isinstance(members, str | Real) else members
    found = (known.get(str(member).casefold()) or (_column(member, names),) for member in listing)
    return tuple(sorted({place for places in found for place in places}))
