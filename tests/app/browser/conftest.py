import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import elsewise as ew

from ...images import planted
from .markup import COLUMN, MARKUP, VALUE

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
CLIPPED = """() => [...document.querySelectorAll("body *:not(select, input, .line, .line *, .unseen)")]
  .filter((part) => part.checkVisibility())
  .filter((part) => part.getBoundingClientRect().right > innerWidth
    || (part.clientWidth && part.scrollWidth > part.clientWidth + 8))
  .map((part) => part.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Afterwards: no request beyond `page.home`, no error, no markup run, and nothing clipped."""
    page, trouble = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", trouble.append)
    # A refusal is logged as an error too, and some tests ask for one.
    page.on(
        "console",
        lambda line: line.type != "error" or "status of 4" in line.text or trouble.append(line.text),
    )
    page.on(
        "request", lambda sent: sent.url.startswith(("data:", "blob:", page.home)) or trouble.append(sent.url)
    )
    yield page
    assert trouble == []
    assert page.title() != "run"
    assert page.locator("#injected, img[src=x]").count() == 0
    assert page.evaluate("[...document.images].every(image => image.hidden || image.naturalWidth > 0)")
    for width in (1200, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CLIPPED) == []
    page.close()


@pytest.fixture(scope="session")
def table():
    """The score is half for the kind VALUE, plus a three-hundredth of COLUMN."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({COLUMN: random.integers(0, 100, 300), "kind": random.choice([VALUE, "plain"], 300)})
    return ew.TableExplainer(
        lambda x: 0.5 * (x.kind == VALUE) + x[COLUMN] / 300, rows, classes=["fine", MARKUP], threshold=0.7
    )


@pytest.fixture(scope="session")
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
