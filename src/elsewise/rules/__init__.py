"""Named measurements and a model's outputs become rules, with held-out evidence."""

from elsewise.rules.examples import illustrate
from elsewise.rules.learner import Partition, learn_rules

__all__ = ["Partition", "illustrate", "learn_rules"]
