"""The report of shared actions."""

from elsewise.report.page import render
from elsewise.results.actions import Actions


def actions_page(actions: Actions) -> str:
    """What they turn together, and then each action with its steps and its rows."""
    return render("actions.html", actions=actions)
