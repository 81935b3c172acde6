"""What a model's output means. It is known from the model, checked on a sample, or asked of the user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.errors import Argument, ElsewiseError, listed
from elsewise.outcome import Outcome, class_positions, is_range

Meaning: TypeAlias = Literal["labels", "probabilities", "logits", "margins", "amount"]
Pick: TypeAlias = int | str
OutputChoice: TypeAlias = Pick | Sequence[Pick] | None
"""The user's `output=`: a place or a name among several outputs, a meaning, or a sequence of these."""

# More distinct whole numbers than this are amounts.
_MOST_LABELS = 50
# Half-precision probabilities add up to 1 only this closely, and single-precision ones stray this far.
_ROUNDING, _STRAY = 1e-2, 1e-5


class UnreadableOutput(ElsewiseError):
    """The fault lies in the output's form, so other rows would fare no better."""


def parse_choice(output: OutputChoice) -> tuple[tuple[Pick, ...], Meaning | None]:
    """The picks, and the meaning if the user states one. ONNX calls an output "probabilities", hence both."""
    steps: list[Any] = [] if output is None else [*output] if isinstance(output, tuple | list) else [output]
    if not all(isinstance(step, str) or hasattr(step, "__index__") for step in steps):
        raise ElsewiseError(Argument.given("output", output), " must be an output's place or name.")
    return tuple(steps), next((step for step in steps if step in get_args(Meaning)), None)


def as_matrix(said: Any, count: int, picks: Sequence[Pick] = ()) -> tuple[np.ndarray, list[Any] | None]:
    """What a model returned for `count` cases as cases x columns, with its own names for the columns."""
    picks = list(picks)
    while (parts := _parts(said, count)) is not None:
        known = list(parts)
        if len(parts) > 1 and picks and _is_pick(picks[0], known):
            said = parts[known[_picked(picks.pop(0), known)]]
        elif len(parts) == 1 or "logits" in parts:
            said = parts.get("logits", parts[known[0]])
        else:
            raise several("outputs", known)
    if isinstance(said, list) and said and isinstance(said[0], Mapping):
        said = pd.DataFrame(said)
    names = list(said.columns) if hasattr(said, "columns") and not hasattr(said, "column_names") else None
    matrix = _rows(_array(said), count)
    known = names or list(range(matrix.shape[1]))
    for pick in picks:
        if matrix.shape[1] > 1 and _is_pick(pick, known):
            return matrix[:, [_picked(pick, known)]], None
        if pick not in get_args(Meaning) and matrix.shape[1] + len(picks) > 2:
            raise UnreadableOutput(Argument.given("output", pick), f" is none of {listed(known)}.")
    return matrix, names


def _parts(said: Any, count: int) -> dict[Any, Any] | None:
    """A model's separate outputs. A list with one entry for each case is a single one."""
    if isinstance(said, Mapping):
        return dict(said)
    if hasattr(said, "_asdict"):
        return dict(said._asdict())
    if hasattr(said, "logits"):
        return {"logits": said.logits}
    if not isinstance(said, tuple | list) or not said:
        return None
    whole = all(getattr(part, "shape", ())[:1] == (count,) for part in said if part is not None)
    rows = len(said) == count and not (whole and (isinstance(said, tuple) or np.ndim(said[0]) > 1))
    if rows or np.isscalar(said[0]):
        return None
    return {at: part for at, part in enumerate(said) if part is not None}


def _is_pick(pick: Pick, known: Sequence[Any]) -> bool:
    return pick in known or str(pick) in map(str, [*known, *range(len(known))])


def _picked(pick: Pick, known: Sequence[Any]) -> int:
    texts = [str(name) for name in known]
    return texts.index(str(pick)) if str(pick) in texts else int(pick)


def several(what: str, known: Sequence[Any], instead: Sequence[str | Argument] = ()) -> UnreadableOutput:
    """The refusal to guess among outputs, which shows how to pick one."""
    return UnreadableOutput(
        f"The model gives several {what}: {listed(known)}. Pick the one to explain, as in ",
        Argument.given("output", known[0]),
        ".",
        *instead,
    )


def _array(said: Any) -> np.ndarray:
    # A tensor leaves its device first, since Apple's has no double precision.
    if hasattr(said, "detach"):
        said = said.detach().cpu()
        return np.asarray((said.double() if said.is_floating_point() else said).numpy())
    array = np.asarray(said.toarray() if hasattr(said, "toarray") else said)
    if array.dtype == object and pd.api.types.infer_dtype(array.ravel()) in (
        "floating",
        "decimal",
        "mixed-integer-float",
    ):
        return np.where(pd.isna(array), np.nan, array).astype(float)
    return array


def _rows(array: np.ndarray, count: int) -> np.ndarray:
    # A model that squeezes its output loses the axis of a single case.
    if count == 1 and array.ndim < 2:
        return array.reshape(1, -1)
    if array.shape[:1] != (count,) or sum(size > 1 for size in array.shape[1:]) > 1:
        swapped = array.ndim == 2 and array.shape[1] == count
        fix = "Return its transpose." if swapped else "Return one value, or one row of scores, for each."
        raise UnreadableOutput(f"The model's output has the shape {array.shape} for {count} case(s). {fix}")
    return array.reshape(count, -1)


@dataclass(frozen=True)
class Readout:
    """How an output becomes scores. It is settled once, from a sample, so that every batch is read alike."""

    meaning: Meaning
    """What the output is if there are classes. Without any, a single number is an amount."""
    classes: tuple[Any, ...] | None
    """None where a single number could be either, until a target or a cut-off tells."""
    labels: tuple[Any, ...] = ()
    """What the model itself calls the classes, which a user may rename."""
    assumed: bool = False
    """Nobody has said that it is a probability, and the sample shows only 0 and 1."""

    @classmethod
    def of(
        cls,
        sample: np.ndarray,
        *,
        known: Meaning | None = None,
        classes: Sequence[Any] | None = None,
        labels: Sequence[Any] | None = None,
        network: bool = False,
    ) -> "Readout":
        """`known` is the meaning where the model or the user states it. `classes` are the user's names and
        `labels` the model's. A `network`'s scores that are no probabilities are logits, by convention.
        """
        named = None if classes is None else tuple(np.asarray(classes, object).tolist())
        if sample.shape[1] > 1:
            meaning = _meaning_of_columns(sample, known, named is not None, network, labels)
            own = tuple(labels or range(sample.shape[1]))
            return cls(meaning, named or own, own)._fitting(sample.shape[1])
        values = [value for value in pd.unique(sample[:, 0]).tolist() if not pd.isna(value)]
        meaning = known or _meaning_of_column(sample, values, named, network)
        if meaning == "labels":
            return _of_labels(sample, values, named, labels)
        own = tuple(labels or ((0, 1) if known in ("probabilities", "logits") else ()))
        readout = cls(meaning, named or own or None, own, known is None and set(values) == {0, 1})
        return readout._fitting(2)

    def outcome(self, threshold: float | None = None, target: Any = (None, None)) -> Outcome:
        """How to read the model for this question. Without a `target`, a bare number stays an amount."""
        classes = self.classes or self._implied(threshold, target)
        if classes is None:
            return Outcome(probabilities=False)
        if self.meaning == "labels" and not (threshold is not None and self._could_be_a_score):
            return Outcome(classes, threshold, graded=False)
        graded = not self.assumed or threshold == 0.5
        return Outcome(classes, threshold, self.meaning in ("probabilities", "logits"), graded=graded)

    def scores(self, matrix: np.ndarray, outcome: Outcome) -> Floats:
        """Cases x classes, or one column of amounts. NaN where the model gave nothing usable."""
        if outcome.classes is not None and self.meaning == "labels" and not outcome.graded:
            places = self.positions(matrix[:, 0], outcome.classes)[:, None]
            return np.where(places < 0, np.nan, places == np.arange(len(outcome.classes)))
        scores = matrix.astype(float)
        scores[~np.isfinite(scores).all(axis=1)] = np.nan
        if outcome.classes is None:
            return scores
        if self.meaning == "logits":
            scores = np.hstack([0 * scores, scores])[:, -len(outcome.classes) :]
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            return np.asarray(odds / odds.sum(axis=1, keepdims=True))
        if outcome.probabilities and not _within_unit(scores):
            raise UnreadableOutput(
                "The model's output left the range 0 to 1, so it is no probability. Say what it is: ",
                Argument.given("output", "logits"),
                " or ",
                Argument.given("output", "amount"),
                ".",
            )
        if scores.shape[1] == 2 and not outcome.probabilities:
            scores = scores[:, 1:] - scores[:, :1]
        return np.hstack([outcome.probabilities - scores, scores]) if scores.shape[1] == 1 else scores

    def positions(self, labels: Any, classes: Sequence[Any]) -> Ints:
        """Where each of the model's own labels stands among the classes, or -1."""
        return class_positions(labels, self.labels if self.classes and self.labels else classes)

    @property
    def _could_be_a_score(self) -> bool:
        """Whole numbers that nobody has called classes, such as a scorecard's points."""
        return self.classes is None and not set(self.labels) <= {-1, 0, 1} and _are_whole(self.labels)

    def _implied(self, threshold: float | None, target: Any) -> tuple[Any, ...] | None:
        if self.meaning == "labels" and (threshold is None or not self._could_be_a_score):
            if is_range(target) and threshold is None and _are_whole(self.labels):
                return None
            # A rare label may be absent from the sample.
            rare = len(self.labels) < 2 and target is not None and not is_range(target)
            spare = {0, 1} if set(self.labels) <= {0, 1} else {target} if rare else set()
            return replace(self, classes=_ordered({*self.labels, *spare}))._fitting(None).classes
        sides = {"probabilities": ("None", "0", "1"), "logits": ("0", "1")}.get(self.meaning, ())
        return (0, 1) if threshold is not None or str(target) in sides else None

    def _fitting(self, count: int | None) -> "Readout":
        classes = self.classes
        if classes is not None and not len(classes) == len(set(classes)) == max(count or len(classes), 2):
            raise ElsewiseError(
                f"The model returns {count or len(classes)} column(s) or label(s), "
                f"unlike the classes {listed(classes)}. In ",
                Argument("classes"),
                ", name each once in the order of its outputs, or two for a single score.",
            )
        return self


def _meaning_of_columns(
    sample: np.ndarray, known: Meaning | None, named: bool, network: bool, names: Sequence[Any] | None
) -> Meaning:
    """Columns are rival classes only if they add up to 1, or if the model or the user says so."""
    names = list(names or range(sample.shape[1]))
    if known in ("logits", "margins"):
        return known
    if known == "labels" or sample.dtype.kind not in "fiu":
        raise several("labels", names)
    if known != "amount" and _within_unit(sample):
        if are_probabilities(sample):
            return "probabilities"
        raise several("labels, each scored by itself", names)
    if known is None and (named or network):
        return "logits" if network else "margins"
    rivals = " If they are rival classes, name them with ", Argument("classes"), "."
    raise several("amounts", names, () if known else rivals)


def _meaning_of_column(
    sample: np.ndarray, values: list[Any], named: Sequence[Any] | None, network: bool
) -> Meaning:
    if sample.dtype.kind not in "fiu":
        return "labels"
    # Floats from 0 to 1 are probabilities, even if the sample shows only the two ends.
    if sample.dtype.kind == "f" and _within_unit(sample) and len(named or ()) <= 2:
        return "probabilities"
    if named and (set(values) <= set(named) or set(values) <= set(range(len(named)))):
        return "labels"
    if not named and sample.dtype.kind != "f" and len(values) <= _MOST_LABELS:
        return "labels"
    return "logits" if network else "margins"


def _of_labels(
    sample: np.ndarray, values: list[Any], named: tuple[Any, ...] | None, labels: Sequence[Any] | None
) -> Readout:
    own = tuple(labels or ((False, True) if sample.dtype.kind == "b" else ()))
    if not (own or named):
        if len(values) > _MOST_LABELS:
            raise UnreadableOutput(
                f"The model gives over {_MOST_LABELS} labels. Name them with ", Argument("classes"), "."
            )
        return Readout("labels", None, _ordered(set(values)))
    if not own:
        assert named
        own = named if (class_positions(values, named) >= 0).all() else tuple(range(len(named)))
    if strangers := [value for value, at in zip(values, class_positions(values, own), strict=True) if at < 0]:
        raise UnreadableOutput(
            f"The model gives {listed(strangers)}, which ", Argument("classes"), " lacks. List every label."
        )
    return Readout("labels", named or own, own)._fitting(len(own))


def _ordered(labels: set[Any]) -> tuple[Any, ...]:
    return tuple(sorted(labels, key=None if _are_whole(labels) else str))


def _are_whole(labels: Any) -> bool:
    return all(isinstance(label, int | np.integer) for label in labels)


def are_probabilities(scores: np.ndarray) -> bool:
    """Whether they could be one class's probability, or those of all classes."""
    whole = scores.shape[1] == 1 or not (np.abs(scores.sum(axis=1) - 1) > _ROUNDING).any()
    return whole and _within_unit(scores)


def _within_unit(scores: np.ndarray) -> bool:
    return not ((scores < -_STRAY) | (np.isfinite(scores) & (scores > 1 + _STRAY))).any()
