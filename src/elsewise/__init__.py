"""Explain a model in sentences a person can check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elsewise.errors import ElsewiseError as ElsewiseError
    from elsewise.loading import load as load

# Names load on first use, so that the table half never pays for torch, nor `--help` for NumPy.
_HOMES = {
    "Budget": "search.problem",
    "Change": "results.explanation",
    "Condition": "results.conditions",
    "ElsewiseError": "errors",
    "Explanation": "results.explanation",
    "Explanations": "results.explanations",
    "ImageExplainer": "images.explainer",
    "Policy": "tables.policy",
    "Rule": "results.rules",
    "RuleSet": "results.rules",
    "Similarity": "tables.objectives",
    "TableExplainer": "tables.explainer",
    "finetune": "images.training",
    "load": "loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'elsewise' has no attribute {name!r}")
    return getattr(import_module(f"elsewise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
