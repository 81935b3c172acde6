"""The head of a report: what was asked, in words."""

from collections.abc import Mapping
from typing import Any

from elsewise.errors import listed
from elsewise.outcome import Goal, Outcome
from elsewise.results.wording import Wording


def cutoff_in_words(outcome: Outcome) -> str:
    if outcome.classes is None:
        return "none: the model gives a number"
    if not (outcome.binary and outcome.graded):
        return "the model's own decision"
    cutoff = outcome.cutoff or 0
    level = f"a probability of {100 * cutoff:.6g}%" if outcome.probabilities else f"a score of {cutoff:.6g}"
    own = " (the model's own)" if outcome.threshold is None and outcome.own_cutoff is not None else ""
    return f'"{(outcome.classes or ())[1]}" from {level}{own}'


def goal_in_words(goal: Goal) -> dict[str, str]:
    words = {"Target": _target(goal)}
    if not goal.span:
        words["Cut-off"] = cutoff_in_words(goal.outcome)
    if goal.margin:
        is_chance = goal.outcome.classes is not None and goal.outcome.probabilities
        size = f"{100 * goal.margin:g} percentage points" if is_chance else f"{goal.margin:,g}"
        words["Margin"] = f"at least {size} beyond the cut-off"
    return words


def policy_in_words(policy: Mapping[str, Any], labels: Mapping[str, str]) -> str:
    """The limits of a policy, given as `Policy.to_dict()` gives them."""

    def names(key: str) -> str:
        return ", ".join(labels.get(name, name) for name in policy[key])

    parts = [f"{words}: {names(key)}" for key, words in _LIMITS.items() if policy.get(key)]
    if most := policy.get("max_changes"):
        parts.append(f"at most {most} change{'s' * (most > 1)}")
    parts += [
        f"{labels.get(link['then'], link['then'])} follows {labels.get(link['when'], link['when'])}"
        for link in policy.get("links", ())
    ]
    return "; ".join(parts) or "anything may change"


_LIMITS = {
    "freeze": "frozen",
    "increase": "may only rise",
    "decrease": "may only fall",
    "ranges": "kept within a range",
    "allowed": "limited to some values",
    "max_moves": "may move only so far",
}


def _target(goal: Goal) -> str:
    if goal.span:
        return "a score of " + Wording().span(goal.span, "{:,.12g}".format)
    if goal.wanted is None:
        return "any other outcome than the case's own"
    wanted = [goal.outcome.label(at) for at in goal.wanted]
    return f'"{wanted[0]}"' if len(wanted) == 1 else f"any of {listed(wanted)}"
