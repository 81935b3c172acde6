"""On generated tables, dtypes and policies, answers are valid, within the policy, minimal and repeatable."""

from collections import defaultdict
from decimal import Decimal
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from hypothesis import assume, given
from hypothesis import strategies as st

import elsewise as ew

from ..generated import CATEGORIES, DATES, NUMBERS, as_numbers, model_for, tables

LISTS = ["freeze", "increase", "decrease", "allow_missing", "free"]
ORDERED = ["freeze", "increase", "decrease"]


def roles_of(name, column):
    if name in DATES or name == "empty":
        return ["freeze", "free"]
    nullable = ["allow_missing"] if column.isna().any() else []
    if name in CATEGORIES:
        return ["allowed", "weights", *(ORDERED if name == "grade" else ["freeze"]), *nullable]
    return ["allowed", "weights", "ranges", "steps", "special", *ORDERED, *nullable]


def setting(role, name, column):
    values = column.astype(object).dropna() if name in CATEGORIES else as_numbers(column).dropna()
    if role == "ranges":
        return tuple(values.quantile([0.2, 0.9]))
    if role == "steps":
        return 0.25 if column.dtype.kind == "f" else 5
    return {"weights": 3, "allowed": values.tolist()[-3:], "special": values.tolist()[:1]}[role]


@st.composite
def problems(draw):
    data, policy = draw(tables()), defaultdict(dict, {role: [] for role in LISTS})
    for name, column in data.items():
        role = draw(st.sampled_from([None, None, None, *roles_of(name, column)]))
        if role in LISTS:
            policy[role].append(name)
        elif role:
            policy[role][name] = setting(role, name, column)
    numbers = [name for name in data if name in NUMBERS and name not in ("empty", "constant")]
    if len(numbers) > 1 and draw(st.booleans()):
        policy["links"] = [{"when": numbers[0], "then": numbers[1]}]
    limits = {"max_changes": draw(st.sampled_from([None, 1, 2])), "plausible": draw(st.booleans())}
    return data, ew.Policy(**policy, **limits)


@given(problems(), st.sampled_from(["robust", "cost"]))
def test_every_answer_keeps_its_promises(problem, objective):
    data, policy = problem
    # A table with no value but a special code is rightly refused.
    assume(data.nunique().max() > 1)
    model, rows = model_for(data), data.head(5)
    bar = np.quantile(model(data), 0.8)
    table = ew.TableExplainer(model, data, policy=policy)
    result = table.explain(rows, (bar, None), objective=objective)
    assert result.counterfactuals.dtypes.equals(rows.dtypes)
    with TemporaryDirectory() as folder:
        table.save(folder)
        assert (
            ew.load(folder, model=model).explain(rows.tail(1), (bar, None), objective=objective)[0]
            == result[-1]
        )
    for place, case in enumerate(result):
        row, answer = rows.iloc[[place]], result.counterfactuals.iloc[[place]]
        changed = [name for name in rows if not answer[name].equals(row[name])]
        assert sorted(changed) == sorted(change.feature for change in case.changes)
        assert case.status != "error"
        assert (model(answer)[0] >= bar) == (case.status in ("found", "already"))
        assert len(changed) <= (policy.max_changes or len(changed))
        assert keeps_links(policy, row, answer)
        for change in case.changes:
            if change.feature in NUMBERS and change.new is not None:
                assert float(change.new) == as_numbers(answer[change.feature])[0]
        for name in changed:
            undone = answer.assign(**{name: row[name]})
            # Robust advice may need a change for its room, or for a relation.
            assert objective == "robust" or model(undone)[0] < bar or not keeps_links(policy, row, undone)
            check_limits(policy, data[name], row[name], answer[name])


def keeps_links(policy, row, answer):
    def rises(name):
        old, new = as_numbers(row[name])[0], as_numbers(answer[name])[0]
        return new > old and old not in policy.special.get(name, ())

    return all(rises(link.then) for link in policy.links if rises(link.when))


def check_limits(policy, known, before, after):
    name = known.name
    assert name not in policy.freeze
    assert name not in DATES or name in policy.free
    if after.isna().all():
        assert name in policy.allow_missing
        return
    if name in CATEGORIES:
        assert after.iloc[0] in policy.allowed.get(name, known.dropna().tolist())
        old, new = (
            pd.Categorical(each).codes[0] if each.notna().all() else np.nan for each in (before, after)
        )
    else:
        old, new = as_numbers(before)[0], as_numbers(after)[0]
        check_number(policy, name, as_numbers(known), new)
    assert name not in policy.increase or new > old
    assert name not in policy.decrease or new < old


def check_number(policy, name, known, new):
    low, high = policy.ranges.get(name, (known.min(), known.max()))
    assert low <= new <= high
    assert new in policy.allowed.get(name, [new])
    assert new not in policy.special.get(name, ())
    assert name not in policy.steps or Decimal(str(new)) % Decimal(str(policy.steps[name])) == 0
