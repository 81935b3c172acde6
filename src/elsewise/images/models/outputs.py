"""What a CNN's raw output is, and how it becomes one probability per class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import torch

from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError, listed, suggest
from elsewise.outcome import Outcome
from elsewise.results.jsonable import as_python

Output: TypeAlias = Literal["logits", "probabilities"]

_ROUNDING = 1e-2
"""Half-precision probabilities add up to 1 only this closely."""


@dataclass(frozen=True)
class Scores:
    """With `column`, that output alone is the second of two classes: a sigmoid, or one label of many."""

    classes: tuple[Any, ...]
    output: Output
    column: int | None = None
    threshold: float | None = None

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.classes, self.threshold)

    def probabilities(self, raw: torch.Tensor) -> Floats:
        """Images x classes, in double precision so that near-certain answers keep their odds."""
        raw = raw.double()
        if self.output == "probabilities" and not _within_unit(raw):
            raise ElsewiseError(
                "The model's output left the range 0 to 1. Pass ", Argument("output", '"logits"'), "."
            )
        if self.column is None:
            return (raw.softmax(1) if self.output == "logits" else raw).numpy()
        score = raw[:, self.column]
        pair = (-score).sigmoid(), score.sigmoid()
        return torch.stack(pair if self.output == "logits" else (1 - score, score), dim=1).numpy()


def read_scores(
    raw: torch.Tensor,
    model: Any,
    *,
    output: Output | None,
    classes: Sequence[Any] | None,
    labels: Sequence[Any],
    label: Any,
    threshold: float | None,
) -> Scores:
    """Work out the kind of output from some of it. `labels` name the classes if nothing else does."""
    if output not in (None, "logits", "probabilities"):
        raise ElsewiseError(
            Argument.given("output", output), ' is unknown. Choose "logits" or "probabilities".'
        )
    output = output or ("probabilities" if _within_unit(raw) else "logits")
    width = raw.shape[1]
    names = _names(model, classes, labels, max(width, 2))
    if width == 1:
        return Scores(names, output, 0, threshold)
    if label is not None:
        column = label if label not in names and label in range(width) else _position(label, names)
        return Scores((f"not {names[column]}", str(names[column])), output, column, threshold)
    declared = getattr(getattr(model, "config", None), "problem_type", None) == "multi_label_classification"
    if declared or (output == "probabilities" and (raw.sum(1) - 1).abs().max() > _ROUNDING):
        raise ElsewiseError(
            f"The model scores {width} labels independently. Name the one to explain: ",
            Argument.given("label", names[0]),
            ".",
        )
    return Scores(names, output, None, threshold)


def _within_unit(raw: torch.Tensor) -> bool:
    return bool(raw.min() >= 0 and raw.max() <= 1 + 1e-5)


def _names(model: Any, classes: Sequence[Any] | None, labels: Sequence[Any], count: int) -> tuple[Any, ...]:
    if classes is not None:
        names = tuple(map(as_python, classes))
        if len(set(names)) != count or len(names) != count:
            raise ElsewiseError(
                f"classes names {listed(names)}, but the model tells {count} apart. "
                "Name each once, in the order of its outputs.",
                parameter="classes",
            )
        return names
    declared = getattr(getattr(model, "config", None), "id2label", None) or {}
    candidates = (
        list(getattr(model, "classes", ())),
        [declared[key] for key in sorted(declared) if declared[key] != f"LABEL_{key}"],
        # Sorted folder names are the order that torchvision and Keras train with.
        sorted({name for name in labels if name is not None}),
    )
    return next(
        (tuple(map(as_python, names)) for names in candidates if len(set(names)) == count),
        tuple(range(count)),
    )


def _position(label: Any, names: tuple[Any, ...]) -> int:
    if label not in names:
        raise ElsewiseError(f"The model has no label {label!r}. {suggest(label, names)}")
    return names.index(label)
