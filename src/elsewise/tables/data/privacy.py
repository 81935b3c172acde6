"""Which columns could identify someone, and which of their values must therefore never be shown."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Floats, Ints

CROWD = 5
"""A value that this many reference rows share identifies nobody."""
# In a table of this size a rare category is an oddity, and no loss. In a smaller one, most are rare.
_AMPLE_ROWS = 100
# Numbers that all have this many digits or more are account or phone numbers. With a telling name, fewer do.
_LONG_NUMBER, _NAMED_NUMBER = 9, 5
# So many different whole numbers with hardly a gap are a counter.
_COUNTER = 200

_CERTAIN = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|ssn|iban)|^(id|uuid)[\W_].*)$|[a-z]I[Dd]$")
_POSSIBLE = re.compile(
    r"(?i)(number|[\W_](no|nr|num)|key|ref|reference|account|acct|card|"
    r"phone|mobile|tel|code|zip|id|mrn|passport)$"
)
_PERSONAL_NAME = re.compile(r"(?i)name|mail|address|street|phone|customer|client|patient|user|owner|holder")
_PERSONAL_VALUE = re.compile(r"\S@\S|\d{5}|\d+[-. ]\d+[-. ]\d|^[A-Z][a-z]+,? [A-Z]")


def is_called_an_id(name: object) -> bool:
    return bool(_CERTAIN.search(str(name)))


def may_be_called_an_id(name: object) -> bool:
    """Such a name counts only if the values look the part too."""
    return bool(_POSSIBLE.search(str(name)))


def private_categories(name: object, categories: Sequence[Any], counts: Ints, *, ordered: bool) -> Bools:
    """The categories that few rows have, unless the column evidently says nothing about who they are."""
    rare = (counts > 0) & (counts < CROWD)
    if ordered or all(isinstance(category, bool | np.bool_) for category in categories):
        return np.asarray(rare & (rare.sum() >= 4 * CROWD))
    personal = bool(
        counts.sum() >= _AMPLE_ROWS
        or rare.sum() >= CROWD
        or (counts == 1).sum() >= len(counts) / 2
        or is_called_an_id(name)
        or may_be_called_an_id(name)
        or _PERSONAL_NAME.search(str(name))
        or any(_PERSONAL_VALUE.search(str(categories[at])) for at in np.flatnonzero(rare).tolist())
    )
    return np.asarray(rare & personal)


def is_identifier(name: object, distinct: Floats, counts: Ints) -> bool:
    """Whether numbers label rows and measure nothing. Common values are fillers, such as 0 for "none"."""
    rare = counts < CROWD
    if (distinct % 1).any() or not rare.any():
        return False
    if is_called_an_id(name):
        return True
    labels, unique = distinct[rare], counts[rare].max() == 1
    digits = np.unique(np.floor(np.log10(np.maximum(np.abs(labels), 1))) + 1)
    # Amounts are often multiples of ten or more, and identifiers never are.
    length = digits[0] if len(digits) == 1 and (labels % 10).any() else 0
    if may_be_called_an_id(name) and (
        length >= _NAMED_NUMBER or (unique and rare.all() and len(labels) > 4 * CROWD)
    ):
        return True
    counter = unique and rare.all() and len(labels) >= _COUNTER and np.ptp(labels) < 1.5 * len(labels)
    return bool(counter or length >= _LONG_NUMBER)
