"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import elsewise as ew
from elsewise.app.cli import app
from elsewise.app.demo.listings import make_listings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("page", "report"),
    [
        ("tables.md", "why.html"),
        ("rules.md", "rules.html"),
        ("audit.md", "audit.html"),
        ("actions.md", "actions.html"),
    ],
)
def test_the_guides_for_tables_run(page, report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / "docs" / page, "python")), {})
    assert "</html>" in (tmp_path / report).read_text()


def test_the_walk_through_a_fraud_queue_shows_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / "docs/walkthroughs/fraud-queue.md", "python")), made := {})
    assert {case.reasons[0].feature for case in made["result"]} >= {"rent", "hours_since_signup"}
    assert (made["verified"].outcome == "legit").mean() < 0.2
    assert made["actions"].turned.value > 0.9
    assert {step.feature for step in made["actions"][0].steps} >= {"rent", "hours_since_signup"}
    assert made["audit"].findings == []


def test_the_walk_through_decline_reasons_shows_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / "docs/walkthroughs/decline-reasons.md", "python")), made := {})
    result, declined = made["result"], made["declined"]
    assert all(case.notice().startswith("Your application was declined.\nThe main reason") for case in result)
    assert "late" in {case.reasons[0].feature for case in result}
    assert result.counterfactuals["late"].equals(declined["late"])
    assert (result.counterfactuals["income"] <= 1.15 * declined["income"]).all()


def test_the_guide_for_large_jobs_runs():
    distributed, made = pytest.importorskip("distributed"), {}
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        code = "\n".join(blocks(ROOT / "docs/large-jobs.md", "python"))
        exec(re.sub(r"tcp://[\d.:]+", cluster.scheduler_address, code), made)
    assert {case.status for case in made["result"]} == {"already", "found"}


def test_the_readme_for_tables_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    history = make_listings(500).set_index("listing").rename(columns={"kind": "sex"})
    verdicts = history.pop("verdict")
    model = make_pipeline(
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        DecisionTreeClassifier(max_depth=3),
    )
    queue = history[model.fit(history, verdicts).predict(history) == "scam"].head(3)
    made = {"model": model, "history": history, "queue": queue, "verdicts": verdicts}
    exec(blocks(ROOT / "README.md", "python")[0], made)
    assert "INSTEAD OF" in capsys.readouterr().out


def test_the_commands_in_the_manual_parse():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("elsewise ")]
    assert {app.parse_args(words, exit_on_error=False)[0].__name__ for words in commands} == {
        "demo",
        "explain",
        "actions",
        "rules",
        "audit",
        "train",
        "policy",
        "serve",
    }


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
