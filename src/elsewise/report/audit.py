"""The audit report."""

from elsewise.report.page import render
from elsewise.results.audit import Audit
from elsewise.results.audit.finding import HEADINGS
from elsewise.results.shares import percent


def audit_page(audit: Audit) -> str:
    """The findings with their examples, the confusion matrix, and then what was checked."""
    return render("audit.html", audit=audit, headings=HEADINGS, percent=percent)
