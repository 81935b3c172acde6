"""Named measurements and a model's outputs become rules, with held-out evidence."""

from elsewise.rules.examples import illustrate
from elsewise.rules.learner import Parts, learn_rules

__all__ = ["Parts", "illustrate", "learn_rules"]
