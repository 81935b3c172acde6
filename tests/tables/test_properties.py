"""On generated tables, dtypes and policies, answers are valid, within the policy, minimal and repeatable."""

import numpy as np
import pandas as pd
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import elsewise as ew

ROWS = 120
NUMBERS = {
    "int8": lambda rng: pd.Series(rng.integers(-128, 128, ROWS), dtype="int8"),
    "uint16": lambda rng: pd.Series(rng.integers(0, 50, ROWS) * 250, dtype="uint16"),
    "few": lambda rng: pd.Series(rng.choice([12, 36, 60], ROWS)),
    "float32": lambda rng: pd.Series(rng.normal(1000, 3, ROWS), dtype="float32"),
    "cents": lambda rng: pd.Series(rng.lognormal(3, 2, ROWS).round(2)),
    "tiny": lambda rng: pd.Series(rng.normal(0, 1e-9, ROWS)),
    "vast": lambda rng: pd.Series(rng.normal(0, 1e19, ROWS)),
    "gaps": lambda rng: pd.Series(rng.random(ROWS).round(1)).mask(rng.random(ROWS) < 0.3),
    "sparse": lambda rng: pd.Series(rng.integers(1, 9999, ROWS) * (rng.random(ROWS) < 0.06)),
    "nullable": lambda rng: pd.Series(rng.integers(0, 9, ROWS), dtype="Int32").mask(rng.random(ROWS) < 0.2),
    "arrow": lambda rng: pd.Series(rng.random(ROWS).round(3), dtype="float32[pyarrow]"),
    "constant": lambda rng: pd.Series(np.ones(ROWS)),
    "empty": lambda rng: pd.Series(np.full(ROWS, np.nan)),
}
CATEGORIES = {
    "text": lambda rng: pd.Series(rng.choice(["a", "b", "", "None"], ROWS)),
    "bool": lambda rng: pd.Series(rng.random(ROWS) < 0.3),
    "category": lambda rng: pd.Series(rng.choice([5, 1, 3], ROWS), dtype="category").mask(
        rng.random(ROWS) < 0.1
    ),
    "object": lambda rng: pd.Series(rng.choice(np.array(["x", 1, None], object), ROWS), dtype=object),
}


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    names = draw(st.lists(st.sampled_from([*NUMBERS, *CATEGORIES]), min_size=1, max_size=6, unique=True))
    assume(names != ["empty"])
    data = pd.DataFrame({name: (NUMBERS | CATEGORIES)[name](rng) for name in names})
    numbers = [name for name in names if name in NUMBERS]
    roles = {
        name: draw(st.sampled_from(["", "", "freeze", "increase", "decrease", "ranges"])) for name in numbers
    }
    policy = {
        role: [name for name in roles if roles[name] == role] for role in ("freeze", "increase", "decrease")
    }
    ranged = [name for name in roles if roles[name] == "ranges" and name != "empty"]
    policy["ranges"] = {name: tuple(as_numbers(data[name]).quantile([0.2, 0.9])) for name in ranged}
    return data, policy | {"max_changes": draw(st.sampled_from([None, 1, 2]))}


def as_numbers(column):
    return pd.Series(column.to_numpy(float, na_value=np.nan))


def model_for(data):
    """Wavy in every number, with an effect for each category and for being missing."""

    def effect(name, column):
        if name in CATEGORIES:
            return np.array(
                [np.sin(len(str(v)) + ord(str(v).ljust(1)[0])) if pd.notna(v) else 0 for v in column]
            )
        known = as_numbers(data[name])
        return np.sin(2 * (as_numbers(column) - known.mean()) / (known.std() or 1)).fillna(-0.3).to_numpy()

    return lambda rows: sum(effect(name, column) for name, column in rows.items())


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(problems())
def test_every_answer_keeps_its_promises(problem):
    data, policy = problem
    model, rows = model_for(data), data.head(5)
    bar = np.quantile(model(data), 0.8)
    table = ew.TableExplainer(model, data, policy=ew.Policy(**policy))
    result = table.explain(rows, (bar, None))
    assert result.counterfactuals.dtypes.equals(rows.dtypes)
    assert table.explain(rows.tail(1), (bar, None))[0] == result[-1]
    for place, case in enumerate(result):
        row, answer = rows.iloc[[place]], result.counterfactuals.iloc[[place]]
        changed = [name for name in rows if not answer[name].equals(row[name])]
        assert sorted(changed) == sorted(change.feature for change in case.changes)
        assert (model(answer)[0] >= bar) == (case.status in ("found", "already"))
        assert len(changed) <= (policy["max_changes"] or len(changed))
        for name in changed:
            assert model(answer.assign(**{name: row[name]}))[0] < bar
            if name in NUMBERS:
                check_limits(
                    policy,
                    name,
                    as_numbers(data[name]),
                    as_numbers(row[name])[0],
                    as_numbers(answer[name])[0],
                )


def check_limits(policy, name, known, old, new):
    low, high = policy["ranges"].get(name, (known.min(), known.max()))
    assert low <= new <= high
    assert name not in policy["freeze"]
    assert name not in policy["increase"] or new > old
    assert name not in policy["decrease"] or new < old
