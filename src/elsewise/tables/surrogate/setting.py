"""What a report calls the model, the data, the cut-off and each row."""

import pandas as pd

from elsewise.outcome import Outcome
from elsewise.results.setting import cutoff_in_words
from elsewise.tables.fitted import FittedTable


def setting_of(fitted: FittedTable, outcome: Outcome) -> dict[str, str]:
    """The head of a report."""
    return {**fitted.in_words, "Cut-off": cutoff_in_words(outcome)}


def case_titles(index: pd.Index) -> list[str]:
    """Each row by its label in the index, which is how `explain` names it too."""
    noun = f"{index.name or 'row'} " if pd.api.types.is_integer_dtype(index) else ""
    return [f"{noun}{label}" for label in index]
