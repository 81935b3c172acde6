"""Find the relations that the reference rows keep, and add or drop those that the policy names."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from elsewise.arrays import Floats
from elsewise.errors import ElsewiseError
from elsewise.tables.data.features import Category, Number
from elsewise.tables.data.relations import Band, Equation, Order, Relation, Relations
from elsewise.tables.data.scales import FEW_VALUES
from elsewise.tables.policy import Policy, Related

# Candidates come from so many rows, and are then checked on all. Every pair of so many columns is tried.
_SCREENED_ROWS, _MOST_COLUMNS = 1_000, 200
# An order counts if unrelated columns would keep it with at most this chance, over all the pairs tried.
_CHANCE = 0.05
# A band counts if this share of the rows would fall outside another row's. Rare categories have no say.
_OUTSIDE, _BAND_ROWS, _MOST_BANDS = 0.5, 20, 100
# A column may be a formula of earlier ones if they leave this share of its variance: rounding leaves some.
_UNEXPLAINED = 0.01
_FEWEST_ROWS = 30

_Features = Sequence[Number | Category]


def relations_of(features: _Features, positions: Floats, policy: Policy) -> tuple[Relations, Relations]:
    """Those that the policy states, and those together with the ones that the data shows."""
    names = [str(feature.name) for feature in features]
    stated = tuple(_stated(each, features, names, positions) for each in policy.relations)
    found = _found(features, positions) if policy.plausible and len(positions) >= _FEWEST_ROWS else []
    kept = [
        relation
        for relation in found
        if not any(set(group) <= {names[gene] for gene in relation.genes} for group in policy.unrelated)
        and not any(relation.genes == each.genes for each in stated)
    ]
    return Relations(stated), Relations((*stated, *kept))


def _stated(related: Related, features: _Features, names: list[str], positions: Floats) -> Relation:
    other = related.at_most or related.within or ""
    for name in (related.column, other):
        needs_number = name == related.column or related.at_most
        if name not in names or (needs_number and not isinstance(features[names.index(name)], Number)):
            raise ElsewiseError(f"The policy's relations need {name!r} to hold plain numbers or dates.")
    genes = names.index(related.column), names.index(other)
    return Order(genes) if related.at_most else _band(genes, positions)


def _found(features: _Features, positions: Floats) -> list[Relation]:
    usable = [gene for gene, feature in enumerate(features) if feature.locked in ("", "date")][:_MOST_COLUMNS]
    numbers = {gene: feature for gene in usable if isinstance(feature := features[gene], Number)}
    # Spread over the table, which may be sorted.
    screened = positions[:: -(-len(positions) // _SCREENED_ROWS)]
    equations = [
        *_equations(numbers, screened, positions, False),
        *_equations(numbers, screened, positions, True),
    ]
    orders = list(_orders(numbers, screened, positions))
    ordered = [set(order.genes) for order in orders]
    others: list[Relation] = [
        *orders,
        *(b for b in _bands(features, usable, screened, positions) if set(b.genes) not in ordered),
    ]
    # An equation says more than any order or band among its columns.
    return [*equations, *(r for r in others if not any(set(r.genes) <= set(e.genes) for e in equations))]


def _orders(numbers: dict[int, Number], screened: Floats, positions: Floats) -> Iterator[Order]:
    genes = np.array(list(numbers), int)
    known = np.where(np.isinf(screened[:, genes]), np.nan, screened[:, genes])
    needed = np.log(max(len(genes), 1) ** 2 / _CHANCE)
    for low, column in zip(genes.tolist(), known.T, strict=True):
        for high in genes[~(column[:, None] > known).any(axis=0) & (genes != low)].tolist():
            if (
                numbers[low].kind != numbers[high].kind
                or numbers[low].quantiles[-1] <= numbers[high].quantiles[0]
            ):
                continue
            values = positions[:, [low, high]]
            values = values[np.isfinite(values).all(axis=1)]
            if not len(values) or (values[:, 0] > values[:, 1]).any():
                continue
            ranked = np.sort(values[:, 1])
            below, up_to = (np.searchsorted(ranked, values[:, 0], side).mean() for side in ("left", "right"))
            if below >= needed:
                strict = up_to - below >= needed and not (values[:, 0] == values[:, 1]).any()
                yield Order((low, high), float(min(numbers[low].step, numbers[high].step)) / 2 * strict)


def _bands(features: _Features, usable: list[int], screened: Floats, positions: Floats) -> Iterator[Band]:
    numbers = [gene for gene in usable if isinstance(features[gene], Number)]
    values = np.where(np.isinf(screened[:, numbers]), np.nan, screened[:, numbers])
    shuffled = values[np.random.default_rng(0).permutation(len(values))]
    for gene in usable if numbers else ():
        known = np.flatnonzero(np.isfinite(screened[:, gene]))
        order = known[np.argsort(screened[known, gene], kind="stable")]
        _, starts, counts = np.unique(screened[order, gene], return_index=True, return_counts=True)
        if not 1 < len(starts) <= (FEW_VALUES if gene in numbers else _MOST_BANDS):
            continue
        low, high = (
            np.repeat(end.reduceat(values[order], starts), counts, axis=0) for end in (np.fmin, np.fmax)
        )
        outside = ((shuffled[order] < low) | (shuffled[order] > high))[
            np.repeat(counts >= _BAND_ROWS, counts)
        ]
        for number in np.array(numbers)[outside.sum(axis=0) > _OUTSIDE / 2 * len(order)].tolist():
            if number != gene and _is_telling(band := _band((number, gene), positions), positions):
                yield band


def _band(genes: tuple[int, int], positions: Floats) -> Band:
    values = positions[:, genes]
    values = values[np.isfinite(values).all(axis=1)]
    values = values[np.argsort(values[:, 1], kind="stable")]
    categories, starts, counts = np.unique(values[:, 1], return_index=True, return_counts=True)
    low, high = (end.reduceat(values[:, 0], starts) for end in (np.minimum, np.maximum))
    order = np.argsort(-counts, kind="stable")
    return Band(genes, categories[order], low[order], high[order])


def _is_telling(band: Band, positions: Floats) -> bool:
    """Whether the bands part the rows, as far as so few categories can."""
    values = positions[:, band.genes]
    values[:, 0] = np.random.default_rng(0).permutation(values[:, 0])
    counts = np.unique(values[:, 1], return_counts=True)[1]
    return bool(band.broken(values).mean() >= _OUTSIDE * (1 - ((counts / counts.sum()) ** 2).sum()))


def _equations(
    numbers: dict[int, Number], screened: Floats, positions: Floats, is_product: bool
) -> Iterator[Equation]:
    """Each column is regressed on the earlier ones that are no formula. A product is a sum of logarithms."""
    with np.errstate(all="ignore"):
        columns = {gene: np.log(screened[:, gene]) if is_product else screened[:, gene] for gene in numbers}
    genes = [
        gene
        for gene, column in columns.items()
        if np.isfinite(column).mean() > 0.8 and np.ptp(column[np.isfinite(column)])
    ]
    values = np.array([columns[gene] for gene in genes]).reshape(len(genes), len(screened)).T
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < max(_FEWEST_ROWS, 2 * len(genes)) or len(genes) < 2:
        return
    covariance, free = np.cov(values.T), [0]
    for place in range(1, len(genes)):
        weights = np.linalg.lstsq(covariance[np.ix_(free, free)], covariance[free, place], rcond=None)[0]
        if covariance[place, free] @ weights < (1 - _UNEXPLAINED) * covariance[place, place]:
            free.append(place)
            continue
        signs = {genes[at]: -weight for at, weight in zip(free, weights.round(), strict=True) if weight} | {
            genes[place]: 1
        }
        if len(signs) > 1 and set(np.abs(list(signs.values()))) == {1}:
            yield from _checked(signs, numbers, positions, is_product)


def _checked(
    signs: dict[int, float], numbers: dict[int, Number], positions: Floats, is_product: bool
) -> list[Equation]:
    """The equation solved for a column that it gives in every row, within that column's rounding."""
    # A total stands alone on its side, and a computed column tends to come last.
    results = sorted(
        signs, key=lambda gene: (list(signs.values()).count(signs[gene]) * (not is_product), -gene)
    )
    for result, rounded in product(results, (True, False)):
        inputs = [gene for gene in signs if gene != result]
        values = positions[:, [result, *inputs]]
        values = values[np.isfinite(values).all(axis=1)]
        powers = np.array([-signs[result] * signs[gene] for gene in inputs], float)
        bare = Equation((result, *inputs), powers, float(is_product), is_product, 0).result(values[:, 1:])
        with np.errstate(all="ignore"):
            constant = float(np.nanmedian(values[:, 0] / bare if is_product else values[:, 0] - bare))
        constant = float(f"{constant:.2g}" if is_product else round(constant)) if rounded else constant
        tolerance = 0.51 * float(numbers[result].coarsest or numbers[result].step)
        equation = Equation((result, *inputs), powers, constant, is_product, tolerance)
        if not equation.broken(values[np.isfinite(bare)]).any():
            return [equation]
    return []
