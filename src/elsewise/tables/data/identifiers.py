"""Whether a column's name says that it identifies a row."""

import re

_CERTAIN = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|ssn|iban)|^(id|uuid)[\W_].*)$|[a-z]I[Dd]$")
_POSSIBLE = re.compile(r"(?i)(number|[\W_]no|[\W_]nr|key|ref|reference|account|phone|code|id)$")


def is_called_an_id(name: object) -> bool:
    return bool(_CERTAIN.search(str(name)))


def may_be_called_an_id(name: object) -> bool:
    """Such a name counts only if no value repeats."""
    return bool(_POSSIBLE.search(str(name)))
