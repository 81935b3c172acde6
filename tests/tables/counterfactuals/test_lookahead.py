"""A few rows are scored ahead, which saves calls and changes no answer."""

import pytest

import elsewise as ew


@pytest.fixture
def calls():
    return []


@pytest.fixture
def table(data, score, calls):
    def model(rows):
        calls.append(len(rows))
        if (rows["region"] == "abroad").any():
            raise ValueError("no such region")
        return score(rows)

    table = ew.TableExplainer(model, data)
    table.explain(data.head(5), 1)
    calls.clear()
    return table


def test_one_row_takes_few_calls_and_gets_the_answer_of_a_batch(table, refused, calls):
    alone = [table.explain(refused.iloc[[row]], 1)[0] for row in range(8)]
    assert len(calls) <= 4.5 * len(alone)
    assert alone == list(table.explain(refused, 1)[:8])


def test_the_reasons_of_one_row_take_one_call(table, refused, calls):
    assert table.reasons(refused.head(1), 1)[0]
    assert len(calls) == 1


def test_a_row_that_trips_the_model_is_not_searched_for_among_its_candidates(table, refused, calls):
    bad, good = table.explain(refused.head(2).assign(region=["abroad", "north"]), 1)
    assert (bad.status, good.status) == ("error", "found")
    assert "no such region" in bad.error
    assert len(calls) < 20


def test_many_rows_at_the_target_are_scored_once_each(table, data, score, calls):
    granted = data[score(data) > 0.5].head(50)
    assert {case.status for case in table.explain(granted, 1)} == {"already"}
    assert calls == [50]
