"""What a report calls the model, the data, the cut-off and each row."""

import pandas as pd

from elsewise.outcome import Outcome
from elsewise.tables.fitted import FittedTable


def setting_of(fitted: FittedTable, outcome: Outcome) -> dict[str, str]:
    """The head of a report."""
    used = f"{len(fitted.data):,} of " * (len(fitted.data) < fitted.row_count)
    data = f"{used}{fitted.row_count:,} reference rows, {fitted.data.shape[1]:,} columns"
    return {"Model": fitted.model_name, "Data": data, "Cut-off": cutoff_in_words(outcome)}


def cutoff_in_words(outcome: Outcome) -> str:
    if outcome.classes is None:
        return "none: the model gives a number"
    if outcome.threshold is None and outcome.own_cutoff is None:
        return "the model's own decision"
    cutoff = outcome.cutoff or 0
    level = f"a probability of {100 * cutoff:.6g}%" if outcome.probabilities else f"a score of {cutoff:.6g}"
    return f'"{outcome.classes[1]}" from {level}'


def case_titles(index: pd.Index) -> list[str]:
    """Each row by its label in the index, which is how `explain` names it too."""
    noun = f"{index.name or 'row'} " if pd.api.types.is_integer_dtype(index) else ""
    return [f"{noun}{label}" for label in index]
