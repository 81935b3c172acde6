"""Nobody's record appears in anything that is made for somebody else."""

import numpy as np
import pandas as pd
import pytest

import elsewise as ew

COLUMNS = {
    "a small table": (12, "surname", lambda at: f"Zq{at}x"),
    "mostly blank": (600, "note", lambda at: f"Zq{at}x" if at % 50 == 1 else None),
    "among common values": (600, "employer", lambda at: f"Zq{at}x" if at % 20 == 1 else "none"),
    "long numbers": (600, "contact", lambda at: 77_000_000_001 + 9_973 * at),
    "named numbers": (600, "member_id", lambda at: 7_700_001 + 97 * at),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_value_that_identifies_someone_is_never_shown(kind):
    count, name, value = COLUMNS[kind]
    data = pd.DataFrame({"x": np.arange(count) % 10, name: [value(at) for at in range(count)]})
    secrets = data[name].value_counts().loc[lambda counts: counts < 5].index
    favoured = secrets[len(secrets) // 2 :]

    def model(rows):
        return 0.05 + 0.6 * rows[name].isin(favoured) + 0.03 * rows["x"]

    table = ew.TableExplainer(model, data)
    row = data.head(1).assign(**{name: "other" if isinstance(secrets[0], str) else 5})
    results = [table.explain(row, 1, objective=each, count=2) for each in ("robust", "cost")]
    made = [repr(table), *(text for result in results for text in (result.to_json(), result.to_html()))]
    if count > 100:
        made += [table.rules().to_json(), table.rules().to_html()]
    text = " ".join(made).replace(",", "")
    assert [secret for secret in secrets if str(secret) in text] == []


def test_an_error_from_the_model_quotes_no_reference_row():
    data = pd.DataFrame({"x": np.arange(200), "name": [f"Zq{at}x" for at in range(200)]})

    def model(rows):
        if (rows["x"] < 0).any():
            raise ValueError(f"expected one of {data['name'].tolist()}")
        return rows["x"] / 200

    case = ew.TableExplainer(model, data).explain({"x": -1, "name": "new"}, 1)[0]
    assert ("ValueError" in case.error, "Zq" in case.error) == (True, False)
