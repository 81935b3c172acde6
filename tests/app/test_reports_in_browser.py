import shutil
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import expect, sync_playwright

import elsewise as ew

from ..images import planted

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = "<img src=x onerror=document.title='run'>"
COLUMN = f"</script>{MARKUP} $a_$ {{0}} 価格"
VALUE = f'"><b id=injected>{MARKUP}'


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report on a phone's screen. Afterwards: no request, no error, no markup run, no overflow."""
    page, trouble = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request", lambda sent: sent.url.startswith(("data:", tmp_path.as_uri())) or trouble.append(sent.url)
    )

    def visit(result):
        result.to_html(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield visit
    assert trouble == []
    assert page.title() != "run"
    assert page.locator("#injected, img[src=x]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.close()


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({COLUMN: random.integers(0, 100, 300), "kind": random.choice([VALUE, "plain"], 300)})
    return ew.TableExplainer(
        lambda x: 0.5 * (x.kind == VALUE) + x[COLUMN] / 300, rows, classes=["fine", MARKUP]
    )


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for path in planted.write(folder, 48):
        picture = planted.Image.open(path)
        picture.save(
            path.with_name(f"{MARKUP}{path.stem}.jpg"), quality=100, subsampling=0, comment="PATIENT"
        )
        path.unlink()
    vision = ew.ImageExplainer(planted.RedDetector(), folder, preprocess=planted.PREPROCESS, refine=False)
    vision.rename({"c1": VALUE})
    return vision


def test_table_rules(visit, table):
    rules = table.rules(threshold=0.7)
    page = visit(rules)
    expect(page.locator("h1")).to_have_text(rules.verdict.headline)
    expect(page.locator(".rule")).to_have_count(3)
    expect(page.locator(".question")).to_have_count(2)
    assert all(text in page.locator(".rules").inner_text() for text in (COLUMN, MARKUP))


def test_image_rules_show_both_sides_of_each_question(visit, vision):
    rules = vision.rules(form="tree")
    page = visit(rules)
    assert page.locator(".question figcaption b").all_inner_texts() == ["marked"] * 4 + ["clean"] * 4
    assert MARKUP in page.locator(".question figure img").first.get_attribute("alt")
    expect(page.locator(".concept h3").first).to_contain_text(VALUE)
    assert not any(b"PATIENT" in example.picture for example in rules.examples.sides[0].yes)


def test_table_counterfactuals_can_be_searched(visit, table):
    names = [f"{MARKUP} case-{number:03}" for number in range(len(table.data))]
    page = visit(table.explain(table.data, names=names))
    expect(page.locator("#cards")).to_contain_text("INSTEAD OF")
    page.fill("#search", "case-299")
    expect(page.locator("#cards > *")).to_have_count(1)
    expect(page.locator("#cards")).to_contain_text(names[-1])


def test_image_counterfactuals(visit, vision):
    page = visit(vision.explain([path for path in vision.held_out if path.parent.name == "marked"][:1]))
    expect(page.locator("#cards img")).to_have_count(2)
    expect(page.locator("#cards")).to_contain_text(MARKUP)


def test_a_notebook_shows_the_report_inline(browser, table):
    page = browser.new_page()
    page.set_content(table.rules(threshold=0.7)._repr_html_())
    expect(page.frame_locator("iframe").locator(".rule")).to_have_count(3)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_drawings_are_matplotlib_figures_too(table, vision):
    figures = table.rules(threshold=0.7).figures() | vision.rules(evidence=False).figures()
    assert set(figures) == {"tree", "sizes", "question 1", "question 2", "examples 1"}
    for figure in figures.values():
        assert isinstance(figure, Figure)
        figure.savefig(BytesIO(), format="png", dpi=30)
    assert {"R1 · marked", "R2 · clean"} <= {text.get_text() for text in figures["tree"].axes[0].texts}
