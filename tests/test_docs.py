"""The manual's examples run, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

import elsewise as ew

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(("page", "report"), [("tables.md", "why.html"), ("rules.md", "rules.html")])
def test_the_guides_for_tables_run(page, report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / "docs" / page, "python")), {})
    assert "</html>" in (tmp_path / report).read_text()


def test_the_policy_examples_are_policies():
    examples = [tomllib.loads(block) for block in blocks(ROOT / "docs/policy.md", "toml")]
    assert [set(ew.Policy(**example).to_dict()) for example in examples] == list(map(set, examples))


def test_every_policy_key_is_described():
    assert [
        key for key in ew.Policy.model_fields if f"`{key}`" not in (ROOT / "docs/policy.md").read_text()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
