"""A rule set: its tree, its evidence, its sentences and its SQL."""

from elsewise.results.rules.rule_set import Rule, RuleSet

__all__ = ["Rule", "RuleSet"]
