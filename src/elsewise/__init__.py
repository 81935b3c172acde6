"""Explain a model in sentences a person can check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elsewise.errors import ElsewiseError as ElsewiseError
    from elsewise.images.explainer import ImageExplainer as ImageExplainer
    from elsewise.images.training import finetune as finetune
    from elsewise.loading import load as load
    from elsewise.results.actions import Action as Action
    from elsewise.results.actions import Actions as Actions
    from elsewise.results.audit import Audit as Audit
    from elsewise.results.audit import Finding as Finding
    from elsewise.results.conditions import Condition as Condition
    from elsewise.results.explanation import Change as Change
    from elsewise.results.explanation import Explanation as Explanation
    from elsewise.results.explanation import Reason as Reason
    from elsewise.results.explanations import Explanations as Explanations
    from elsewise.results.rules import Rule as Rule
    from elsewise.results.rules import RuleSet as RuleSet
    from elsewise.search.problem import Budget as Budget
    from elsewise.tables.counterfactuals.objectives import Similarity as Similarity
    from elsewise.tables.explainer import TableExplainer as TableExplainer
    from elsewise.tables.policy import Policy as Policy

# Names load on first use, so that the table half never pays for torch, nor `--help` for NumPy.
_HOMES = {
    "Action": "results.actions",
    "Actions": "results.actions",
    "Audit": "results.audit",
    "Budget": "search.problem",
    "Change": "results.explanation",
    "Condition": "results.conditions",
    "ElsewiseError": "errors",
    "Explanation": "results.explanation",
    "Explanations": "results.explanations",
    "Finding": "results.audit",
    "ImageExplainer": "images.explainer",
    "Policy": "tables.policy",
    "Reason": "results.explanation",
    "Rule": "results.rules",
    "RuleSet": "results.rules",
    "Similarity": "tables.counterfactuals.objectives",
    "TableExplainer": "tables.explainer",
    "finetune": "images.training",
    "load": "loading",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("elsewise")
    if name not in _HOMES:
        raise AttributeError(f"module 'elsewise' has no attribute {name!r}")
    return getattr(import_module(f"elsewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    # `help` and editors fetch every name that is listed, which must not fail without the extra.
    vision = import_module("elsewise.errors").has_extra("vision")
    return sorted(name for name, home in _HOMES.items() if vision or not home.startswith("images."))
