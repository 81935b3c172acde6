"""Whether a table model relies on an identifier, or on whether a value is missing.

Both are experiments on the model, and not searches: the values are replaced, and its decisions are counted.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd
from scipy.stats import binom

from elsewise.arrays import Bools, Ints
from elsewise.audit import ALPHA, Observations
from elsewise.audit.difference import differs, tolerance_of
from elsewise.errors import listed
from elsewise.outcome import Outputs
from elsewise.results.audit import Check, Estimate, Finding
from elsewise.results.rules.sentences import amount
from elsewise.results.shares import Share, percent
from elsewise.tables.data.features import Number
from elsewise.tables.fitted import FittedTable

# Trees split on any column now and then. An identifier matters if it changes this share of the answers that
# shuffling whole rows would change.
_LEAST_RELIANCE = 0.1
# A gap matters if filling it in turns this share of its rows one way, less those that turn back.
_LEAST_TURNED = 0.2
_FEWEST_GAPS, _TESTED_GAPS, _MOST_PATTERNS = 20, 1000, 50


def check_shortcuts(fitted: FittedTable, seen: Observations) -> Check:
    identifiers = [feature.name for feature in fitted.schema.features if feature.locked == "identifier"]
    patterns = _gap_patterns(seen)
    if not (identifiers or patterns):
        text = f"the model takes no identifier, and no column is missing in {_FEWEST_GAPS} rows or more."
        return Check("shortcut", text)
    experiment = _Experiment(fitted, seen, ALPHA / (len(identifiers) + len(patterns)))
    findings = [*map(experiment.identifier, identifiers), *map(experiment.gap, patterns)]
    done = [
        f"{listed(identifiers)} got other rows' values. That counts if it changes "
        f"{percent(experiment.bar, 1)} "
        "of the answers." * bool(identifiers),
        f"Missing values of {listed(name for names in patterns for name in names)} were filled in. That "
        "counts "
        f"if it turns {percent(_LEAST_TURNED)} of their rows one way." * bool(patterns),
    ]
    return Check("shortcut", " ".join(filter(None, done)), tuple(filter(None, findings)))


def _gap_patterns(seen: Observations) -> list[list[Hashable]]:
    """Columns with gaps, the emptiest first. Those that are missing together are filled in together."""
    patterns: dict[bytes, list[Hashable]] = {}
    gaps = seen.table.iloc[seen.rows].isna()
    for name, count in gaps.sum().sort_values(ascending=False, kind="stable").items():
        if _FEWEST_GAPS <= count < len(gaps):
            patterns.setdefault(gaps[name].to_numpy().tobytes(), []).append(name)
    return list(patterns.values())[:_MOST_PATTERNS]


class _Experiment:
    def __init__(self, fitted: FittedTable, seen: Observations, alpha: float) -> None:
        self._fitted, self._seen, self._alpha = fitted, seen, alpha
        self._random = np.random.default_rng(seen.seed)
        shuffled = seen.outputs[self._random.permutation(seen.rows)]
        self.bar = _LEAST_RELIANCE * float(differs(seen, seen.outputs[seen.rows], shuffled).mean())

    def _scored_with(self, rows: Ints, donors: dict[Hashable, Ints]) -> Outputs:
        """Whole cells are moved, so that they keep their types."""
        table = self._seen.table
        changed = table.iloc[rows].reset_index(drop=True)
        for name, taken in donors.items():
            changed[name] = table[name].iloc[taken].reset_index(drop=True)
        return self._fitted.model.outputs(changed, self._seen.outcome)

    def _named(self, columns: Sequence[Hashable]) -> str:
        return " and ".join(self._seen.names.get(str(name), str(name)) for name in columns)

    def _details(self, rows: Ints, after: Outputs, heading: str) -> Callable[[int], dict[str, str]]:
        seen, place = self._seen, {row: at for at, row in enumerate(rows.tolist())}
        return lambda row: {"model": seen.said(seen.outputs, row), heading: seen.said(after, place[row])}

    def identifier(self, name: Hashable) -> Finding | None:
        seen, rows = self._seen, self._seen.rows
        after = self._scored_with(rows, {name: self._random.permutation(rows)})
        changed = differs(seen, seen.outputs[rows], after)
        share = Share.of(changed)
        if not share.hits or binom.sf(share.hits - 1, share.total, self.bar) > self._alpha:
            return None
        return Finding(
            "shortcut",
            f"The model relies on {self._named([name])}, which only identifies a row. With another row's "
            f"value there, {percent(share.value, 1)} of its answers change.",
            "Train it again without this column, and expect a lower but honest score. If the column stands "
            "for something real, such as the time, give the model that instead.",
            Estimate.of("of the answers change", share),
            severity=share.value,
            cases=seen.listed(rows[changed]),
            examples=seen.exhibits(rows[changed], self._details(rows, after, "with another value")),
        )

    def gap(self, columns: list[Hashable]) -> Finding | None:
        """Both an ordinary and a random value must turn the rows, or plain imputation would count too."""
        seen = self._seen
        is_gap = seen.table[columns[0]].isna().to_numpy()[seen.rows]
        gaps, known = seen.rows[is_gap], seen.rows[~is_gap]
        rows = np.sort(self._random.permutation(gaps)[:_TESTED_GAPS])
        before = seen.outputs[rows]
        random = self._scored_with(rows, dict.fromkeys(columns, self._random.choice(known, len(rows))))
        usual = self._scored_with(
            rows, {name: np.full(len(rows), self._usual(name, known)) for name in columns}
        )
        direction, turned, _ = max(
            self._moves(before, random), key=lambda move: move[1].sum() - move[2].sum()
        )
        for after in (random, usual):
            _, forth, back = next(move for move in self._moves(before, after) if move[0] == direction)
            p_value = binom.sf(forth.sum() - 1, (forth | back).sum(), 0.5)
            if forth.mean() - back.mean() < _LEAST_TURNED or p_value > self._alpha:
                return None
        share = Share.of(turned)
        return Finding(
            "shortcut",
            f"The model relies on whether {self._named(columns)} {'are' if columns[1:] else 'is'} missing "
            f"({seen.count(gaps)}). With a real value filled in, {share} of these rows {direction}.",
            "Find out why the value is missing. If that is settled only after the outcome, or by how the "
            "data were gathered, fill it in or drop the column, and train again.",
            Estimate.of("of these rows turn", share),
            severity=share.value * len(gaps) / len(seen.rows),
            cases=seen.listed(gaps),
            examples=seen.exhibits(rows[turned], self._details(rows, random, "filled in")),
        )

    def _usual(self, name: Hashable, known: Ints) -> int:
        """The row with the column's median, or its commonest category."""
        table, feature = self._seen.table, next(f for f in self._fitted.schema.features if name in f.columns)
        if isinstance(feature, Number):
            positions = feature.positions(table)[known]
            return int(known[np.argsort(positions)[np.isfinite(positions).sum() // 2]])
        codes = pd.factorize(table[name].iloc[known].astype(str))[0]
        return int(known[np.argmax(codes == np.bincount(codes).argmax())])

    def _moves(self, before: Outputs, after: Outputs) -> list[tuple[str, Bools, Bools]]:
        """Each kind of move in words, the rows that make it, and those that make the opposite move."""
        seen, changed = self._seen, differs(self._seen, before, after)
        if seen.outcome.classes is None:
            up, by = after.scores[:, -1] > before.scores[:, -1], amount(tolerance_of(seen))
            return [
                (f"rise by over {by}", changed & up, changed & ~up),
                (f"fall by over {by}", changed & ~up, changed & up),
            ]
        return [
            (
                f'are no longer "{label}"',
                changed & (before.decisions == at),
                changed & (after.decisions == at),
            )
            for at, label in enumerate(seen.outcome.classes)
        ]
