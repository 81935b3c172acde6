"""The tree behind a rule set. It is why every input fires exactly one rule."""

from collections.abc import Iterator
from dataclasses import dataclass

from elsewise.results.conditions import Condition, Conjunction, merged


@dataclass(frozen=True)
class Split:
    """An inner node. Each answer leads to another split, or to the position of a rule."""

    condition: Condition
    yes: "Split | int"
    no: "Split | int"


def walk(node: Split | int, path: Conjunction = ()) -> Iterator[tuple[Split | int, Conjunction]]:
    """Every node, parents first, with the merged conditions that lead to it."""
    yield node, path
    if isinstance(node, Split):
        yield from walk(node.yes, merged((*path, node.condition)))
        yield from walk(node.no, merged((*path, node.condition.opposite())))


def paths(tree: Split | int) -> list[Conjunction]:
    """The conditions that lead to each leaf, in the order of the rules."""
    return [path for node, path in walk(tree) if isinstance(node, int)]
