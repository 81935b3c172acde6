import re
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import expect

import elsewise as ew

from .markup import COLUMN, MARKUP, VALUE


@pytest.fixture
def visit(page, tmp_path):
    def visit(result):
        result.to_html(tmp_path / "report.html")
        page.home = tmp_path.as_uri()
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return visit


@pytest.fixture(scope="module")
def queue(table):
    """Of 120 rows, some are fine already. The others have reasons, and with all frozen no answer."""
    names = [*range(1000, 1117), f"{MARKUP} 17", 117, 17]
    return table.explain(table.data[:120], "fine", names=names, margin=0.05, freeze=[COLUMN, "kind"])


def test_table_rules(visit, table):
    rules = table.rules()
    page = visit(rules)
    expect(page.locator("h1")).to_have_text(rules.verdict.headline)
    expect(page.locator(".rule")).to_have_count(3)
    expect(page.locator(".question")).to_have_count(2)
    expect(page.locator(".tree .outcome")).to_have_text([str(rule.outcome) for rule in rules])
    assert all(text in page.locator(".rules").inner_text() for text in (COLUMN, MARKUP))


def test_long_class_names_fit_in_rules_and_audit(visit):
    names = [f"grade_{number}_as_judged_by_the_regional_tasting_panel_of_that_year" for number in range(12)]
    rows = pd.DataFrame({"sugar": np.arange(600) % 120})
    table = ew.TableExplainer(lambda x: np.eye(12)[x.sugar // 10] * 0.88 + 0.01, rows, classes=names)
    labels = np.roll(np.array(names)[rows.sugar // 10], 1)
    page = visit(table.rules(labels=labels))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    visit(table.audit(rows, labels=labels))
    expect(page.locator(".confusion tr").nth(1)).to_contain_text(f"{names[0]} 45 {names[1]} 5")


def test_image_rules_show_both_sides_of_each_question(visit, vision):
    rules = vision.rules(form="tree")
    page = visit(rules)
    assert page.locator(".question figcaption b").all_inner_texts() == ["marked"] * 4 + ["clean"] * 4
    assert MARKUP in page.locator(".question figure img").first.get_attribute("alt")
    expect(page.locator(".concept h3").first).to_contain_text(VALUE)
    assert not any(b"PATIENT" in example.picture for example in rules.examples.sides[0].yes)


def test_the_head_states_the_setting_and_a_card_keeps_reasons_and_advice_apart(visit, table):
    result = table.explain(pd.DataFrame({COLUMN: [90], "kind": [VALUE]}), "fine", margin=0.05, freeze="kind")
    page = visit(result)
    expect(page.locator(".setting dt")).to_have_text(
        ["Model", "Data", "Target", "Cut-off", "Margin", "Policy"]
    )
    expect(page.locator(".why .change").first).to_contain_text(
        f"{result[0].reasons[0].statement} may not change"
    )
    expect(page.locator(".advice .change p")).to_have_text([result[0].changes[0].advice])
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_filters_count_survive_and_apply_to_cases_without_an_answer(visit, queue):
    page, cards = visit(queue), ".case"
    with_kind = [case for case in queue if "kind" in [reason.feature for reason in case.reasons]]
    assert {case.status for case in with_kind} == {"not_found"}
    page.select_option("#reason", label=f"kind ({len(with_kind)})")
    expect(page.locator("#matches")).to_have_text(f"{len(with_kind)} of 120 cases match.")
    page.locator(".case a").first.press("Enter")
    expect(page.locator(cards)).to_have_count(1)
    page.go_back()
    page.reload()
    expect(page.locator(cards)).to_have_count(len(with_kind))
    expect(page.locator("#reason")).to_have_value("kind")
    page.fill("#search", "nowhere")
    expect(page.locator("#matches")).to_contain_text("No case matches")
    page.click("#clear")
    page.fill("#search", "17")
    expect(page.locator(".case a").first).to_have_text("Row 17")


def test_printing_gives_every_case_or_the_linked_one_alone(visit, queue):
    page = visit(queue)
    expect(page.locator("#more")).to_be_visible()
    expect(page.locator(".case")).to_have_count(50)
    page.add_style_tag(content=".case { break-before: page } .case :is(.halves, .gauge) { display: none }")
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1 + 120
    page.goto(f"{page.url}#case=1116")
    expect(page.locator(".case h3")).to_contain_text(["Row 1116"])
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1 + 1


def test_a_log_axis_is_one_and_marks_what_lies_beyond_it(visit):
    rows = pd.DataFrame({"gain": [0] * 200 + np.geomspace(10, 100_000, 401).round().tolist()})
    table = ew.TableExplainer(lambda x: 1.0 * (x.gain >= 1000), rows, classes=["no", "yes"])
    page = visit(table.explain(pd.DataFrame({"gain": [0.0]}), "yes"))
    axis = page.locator(".advice .spread")
    expect(axis.locator("small span")).to_have_text(["10", "log scale", "100,000"])
    expect(axis.locator(".dot:not(.was)")).to_have_attribute("style", "left:50.0%")
    expect(axis.locator(".dot.was")).to_have_attribute("title", "beyond the axis")


def test_image_counterfactuals(visit, vision):
    page = visit(vision.explain([path for path in vision.held_out if path.parent.name == "marked"][:1]))
    expect(page.locator(".setting")).to_contain_text('"marked" from a probability of 50%')
    expect(page.locator("#cards figcaption")).to_have_text(["as it is", "with the regions hidden"])
    expect(page.locator("#cards")).to_contain_text(MARKUP)


def test_a_notebook_shows_the_report_inline_and_its_links_stay_inside(page, queue):
    page.home = "about:"
    page.set_content(f"<body style='margin: 0'>{queue._repr_html_()}")
    frame = page.frame_locator("iframe")
    expect(frame.locator("#more")).to_be_visible()
    frame.locator(".case a").nth(1).click()
    expect(frame.locator(".case a")).to_have_text(["Row 1001"])


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_drawings_are_matplotlib_figures_too(table, vision):
    figures = table.rules().figures() | vision.rules(evidence=False).figures()
    figures |= table.explain(pd.DataFrame({COLUMN: [90], "kind": [VALUE]}), freeze="kind").figures()
    assert set(figures) == {
        "tree",
        "sizes",
        "question 1",
        "question 2",
        "examples 1",
        "reasons",
        "case",
        "importance",
    }
    for figure in figures.values():
        assert isinstance(figure, Figure)
        figure.savefig(BytesIO(), format="png", dpi=30)
    assert {"R1 · marked", "R2 · clean"} <= {text.get_text() for text in figures["tree"].axes[0].texts}
