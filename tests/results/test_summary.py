import pandas as pd
import pytest

import elsewise as ew


@pytest.fixture
def result():
    data = pd.DataFrame({"x": range(100), "team": ["a", "b"] * 50})
    table = ew.TableExplainer(
        lambda rows: rows["x"] * (rows["team"] == "a"), data, policy=ew.Policy(freeze=["team"])
    )
    return table.explain(data.iloc[[10, 20, 40, 60, 11, 21]], (50, None), objective="cost", why=False)


def test_reasons_and_groups_have_the_known_figures(result):
    summary = result.summary(by=list("aaaabb"))
    assert summary.statuses == {"found": 3, "already": 1, "not_found": 2}
    assert [(r.feature, r.share.value, r.size, r.typical) for r in summary.reasons] == [
        ("x", 1, 30, "up by 30")
    ]
    a, b = summary.groups
    assert (a.cases, a.answered.hits, a.answered.total, b.answered.hits, b.cost) == (4, 3, 3, 0, None)
    assert a.cost == pytest.approx(80 / 3 / 99)
    assert a.cost_interval == pytest.approx((0, (26.667 + 4.303 * 15.275 / 3**0.5) / 99), rel=1e-3)
    assert "100% (44% to 100%)" in str(summary)


@pytest.mark.parametrize("by", ["team", ["a"]])
def test_groups_need_one_value_for_each_case(result, by):
    with pytest.raises(ew.ElsewiseError, match="one for each"):
        result.summary(by)


def test_the_figures_draw_the_case(result):
    figures = result.figures(0)
    assert figures["case"].axes[1].get_title("left") == "x is 10 INSTEAD OF 50 or more"
    assert [bar.get_width() for bar in figures["reasons"].axes[0].patches] == [1]
