"""An explanation as it can be sent to the person concerned: reasons and advice, and no diagnostics."""

from collections.abc import Iterator

from elsewise.errors import Argument, ElsewiseError
from elsewise.results.explanation import KEYWORD, Explanation
from elsewise.results.wording import Wording, fill


def notice(case: Explanation) -> str:
    if case.status == "error":
        raise ElsewiseError(f"{case.subject} has no notice, since it could not be explained: {case.error}")
    if case.status != "already" and not case.reasons:
        raise ElsewiseError(
            f"{case.subject} has no principal reasons for a notice. Explain the rows of a table with ",
            Argument.given("why", True),
            ".",
        )
    return "\n".join(line for line in _lines(case, case.voice.wording) if line)


def _lines(case: Explanation, wording: Wording) -> Iterator[str]:
    def item(statement: str) -> str:
        return statement.replace(KEYWORD, f" {wording.instead} ")

    if case.outcome is not None:
        yield fill(wording.notice_outcome, outcome=case.outcome)
    if case.reasons:
        yield wording.notice_reason if len(case.reasons) == 1 else wording.notice_reasons
    for number, reason in enumerate(case.reasons, 1):
        yield f"  {number}. {wording.coded(item(reason.statement), reason.code)}"
    # A customer acts on advice, so advice that may not hold is no part of a notice.
    for number, answer in enumerate(each for each in case.answers if not each.fragile):
        opening = wording.notice_advice if len(answer.changes) == 1 else wording.notice_advice_all
        yield wording.notice_alternative if number else opening
        yield from (f"  - {item(change.advice or change.statement)}" for change in answer.changes)
