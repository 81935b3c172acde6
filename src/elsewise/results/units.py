"""What a unit's own text says about how its numbers are written."""

import re
import unicodedata
from functools import cache

_CURRENCY = re.compile(
    r"\b(USD|EUR|GBP|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|INR|BRL|MXN|ZAR|SGD|HKD|CNY|(?i:euros?|dollars?|kr|zł))\b"
)
# The first plural after a lone 1, at most one word away: "1 late payments". "1 ms" and "1 status" have none.
_ONE_OF_MANY = re.compile(r"(?<![\d.,])(1 (?:[a-z]+ )??[a-z]{2,}?)(ies|(?<=ch|sh|ss|.x)es|(?<![siu])s)\b")


@cache
def is_money(unit: str) -> bool:
    return any(unicodedata.category(sign) == "Sc" for sign in unit) or bool(_CURRENCY.search(unit))


def with_unit(unit: str, number: str) -> str:
    """A unit may give its singular first, as in "{} child|{} children"."""
    one, _, many = unit.partition("|")
    form = unit if "{}" not in many or "{}" not in one else one if number.lstrip("-") == "1" else many
    return form.replace("{}", number)


def singular(text: str) -> str:
    """English text with "1 months" made "1 month"."""
    return _ONE_OF_MANY.sub(lambda found: found[1] + "y" * (found[2] == "ies"), text)
