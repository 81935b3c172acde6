"""The counterfactual report: the queue's summary, then a card for each case."""

import gzip
import json
from base64 import b64encode
from typing import Any

from elsewise.report import counterfactual_marks as marks
from elsewise.report.page import data_url, render
from elsewise.results.explanation import KEYWORD, Explanation
from elsewise.results.explanations import Distribution, Explanations
from elsewise.results.shares import percent
from elsewise.results.summary import Summary, say_cost, say_share

# These many cards are in the page as it opens. The others wait, compressed, until they are asked for.
_PAGE = 50


def page(result: Explanations, summary: Summary) -> str:
    numbers = {feature: number for number, feature in enumerate(result.labels)}
    shared = {
        "result": result,
        "axis": marks.score_axis(result),
        "numbers": numbers,
        "marks": marks,
        "keyword": KEYWORD,
        "percent": percent,
    }
    cards = [render("counterfactual_card.html", case=case, **shared) for case in result]
    entries = [_entry(case, card, numbers) for case, card in zip(result, cards, strict=True)]
    used = {
        change.feature
        for case in result
        for p in case.passages()
        if not isinstance(p, str)
        for change in p.changes
    }
    return render(
        "counterfactuals.html",
        summary=summary,
        first_cards=cards[:_PAGE],
        page_size=_PAGE,
        packed=b64encode(gzip.compress(json.dumps(entries).encode(), 6, mtime=0)).decode(),
        histograms={
            numbers[f]: _histogram(d) for f, d in result.distributions.items() if d.edges and f in used
        },
        say_share=say_share,
        say_cost=say_cost,
        **shared,
    )


def _entry(case: Explanation, card: str, numbers: dict[Any, int]) -> dict[str, Any]:
    features = [numbers[change.feature] for change in case.changes]
    return {"status": case.status, "features": features, "text": case.text().lower(), "card": card}


def _histogram(distribution: Distribution) -> str:
    # Square roots keep the thin tail visible beside one towering bar.
    heights = [(share / (max(distribution.shares) or 1)) ** 0.5 for share in distribution.shares]
    bars = "".join(f"M{place + 0.06} 1v-{height:.3f}h.88V1z" for place, height in enumerate(heights))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {len(heights)} 1" preserveAspectRatio="none">'
        f'<path fill="#cfd6df" d="{bars}"/></svg>'
    )
    return data_url(svg.encode(), "image/svg+xml")
