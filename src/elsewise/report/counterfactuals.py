"""The counterfactual report: the queue's summary, then a card for each case."""

import gzip
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlencode

from elsewise.report.counterfactual_card import Cards, histogram_styles, status_of
from elsewise.report.page import render
from elsewise.results.explanation import Explanation
from elsewise.results.explanations import Explanations
from elsewise.results.image_explanation import ImageExplanation
from elsewise.results.summary import Summary, say_cost, say_share

# These many cards are in the page as it opens. The others wait, compressed, until they are asked for.
_PAGE = 50


def page(result: Explanations, summary: Summary) -> str:
    cards, keys = Cards.of(result), list(link_keys(case.name for case in result))
    drawn = [cards.card(case, link=urlencode({"case": key})) for case, key in zip(result, keys, strict=True)]
    entries = [_entry(*each) for each in zip(result, keys, drawn, strict=True)]
    return render(
        "counterfactuals.html",
        result=result,
        summary=summary,
        of_images=any(isinstance(case, ImageExplanation) for case in result),
        fragile=sum(case.answers[0].fragile for case in result if case.answers),
        first_cards=drawn[:_PAGE],
        page_size=_PAGE,
        packed=b64encode(gzip.compress(json.dumps(entries).encode(), 6, mtime=0)).decode(),
        histograms=histogram_styles(result.distributions, _features(result)),
        say_share=say_share,
        say_cost=say_cost,
    )


def link_keys(names: Iterable[Hashable]) -> Iterator[str]:
    """A link goes by the case's name, so that it outlives a rerun. A repeated name gets a number."""
    repeats, taken = Counter[str](), set()
    for name in map(str, names):
        key = name
        while key in taken:
            repeats[name] += 1
            key = f"{name}~{repeats[name] + 1}"
        taken.add(key)
        yield key


def _entry(case: Explanation, key: str, card: str) -> dict[str, Any]:
    """What the page's filters go by."""
    stated = [change for part in case.passages() if not isinstance(part, str) for change in part.changes]
    lacking = [f"lacks {name}" for name in case.needs] if isinstance(case, ImageExplanation) else []
    facets = {
        "status": [status_of(case)],
        "outcome": [] if case.outcome is None else [str(case.outcome)],
        "reason": [each.label for each in case.reasons or stated or case.changes] + lacking,
        "change": [change.label for change in case.changes] if case.reasons else [],
    }
    text = " ".join(
        [case.text(), *(reason.statement for reason in case.reasons), *map(str, case.values.values())]
    )
    names = [str(case.name), case.subject]
    return {"key": key, "names": names, "score": case.score, "facets": facets, "text": text, "card": card}


def _features(cases: Sequence[Explanation]) -> Iterator[Hashable]:
    for case in cases:
        yield from (reason.feature for reason in case.reasons)
        for answer in filter(None, (*case.answers, case.why, case.nearest_miss)):
            yield from (change.feature for change in answer.changes)
