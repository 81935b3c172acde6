"""Whatever is done to a file that elsewise reads back, it works or is refused in one line."""

import json
import random
import shutil
import tomllib
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import settings

import elsewise as ew
from elsewise import store
from elsewise.app.demo.listings import POLICY

from .subjects import GIVEN, answers, scam_score

SAVED = Path(__file__).with_name(f"format-{store.FORMAT}")
ODD = [None, True, -1, 0, 10**6, 10**400, 0.5, -1e308, float("nan"), "", "x\ny", "{0.a:>99}", [], [1], {}]
TRIES = settings().max_examples


def places(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value[:2])) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def with_odd_value(record, dice):
    record = deepcopy(record)
    *path, last = dice.choice(list(places(record)))
    holder = reduce(getitem, path, record)
    if dice.random() < 0.1:
        del holder[last]
    else:
        holder[last] = dice.choice(ODD)
    return record


def with_odd_bytes(content, dice):
    at = dice.randrange(len(content))
    return content[:at] + (b"" if dice.random() < 0.2 else dice.randbytes(1) + content[at + 1 :])


def with_odd_array(content, dice):
    arrays = safetensors.numpy.load(content)
    array = arrays.pop(name := dice.choice(sorted(arrays)))
    odd = [array.ravel()[:0], np.atleast_1d(array)[1:], array.astype("i1"), array * np.nan, -1 - array]
    return safetensors.numpy.save(arrays | {name: np.ascontiguousarray(dice.choice(odd))})


def altered(name, content, dice):
    if name.endswith(".arrow") or dice.random() < 0.1:
        return with_odd_bytes(content, dice)
    if name.endswith(".json"):
        return json.dumps(with_odd_value(json.loads(content), dice)).encode()
    return with_odd_array(content, dice)


def check_refusals(attempt, tries):
    """Any error but a one-line ElsewiseError fails the test."""
    refusals = []
    for seed in range(tries):
        try:
            attempt(random.Random(seed))
        except ew.ElsewiseError as error:
            refusals.append(str(error))
    assert len(refusals) > tries / 4
    assert [message for message in refusals if "\n" in message or len(message) > 700] == []


@pytest.mark.parametrize("name", GIVEN)
def test_a_file_that_is_cut_short_changed_or_gone_is_refused(name, tmp_path):
    for path in shutil.copytree(SAVED / name, tmp_path / name).iterdir():
        whole = path.read_bytes()
        for content in b"", whole[:-1], whole[:50] + b"\0" + whole[51:] + b"\0", None:
            path.unlink() if content is None else path.write_bytes(content)
            with pytest.raises(ew.ElsewiseError, match=path.name):
                ew.load(path.parent, **GIVEN[name])
        path.write_bytes(whole)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", GIVEN)
def test_altered_content_under_fresh_checksums(name, tmp_path):
    saved = store.load(SAVED / name)
    shutil.copytree(SAVED / "pictures", tmp_path / "pictures")

    def attempt(dice):
        file = dice.choice(sorted(saved.files))
        store.save(tmp_path / name, saved.kind, {**saved.files, file: altered(file, saved.files[file], dice)})
        answers(tmp_path, name)

    check_refusals(attempt, TRIES // 2)


def test_altered_rules():
    text, rows = (SAVED / "rules.json").read_bytes(), ew.load(SAVED / "table", model=scam_score).data

    def attempt(dice):
        rules = ew.RuleSet.from_json(altered("rules.json", text, dice))
        assert len(rules.predict(rows)) == len(rows)
        assert len(rules.to_frame()) == rules.to_sql().count("WHEN") == len(rules)

    check_refusals(attempt, 4 * TRIES)


def test_rules_whose_tree_and_sentences_have_parted_are_refused():
    record = json.loads((SAVED / "rules.json").read_bytes())
    record["outcomes"].reverse()
    record["tree"]["condition"]["low"] = 12345
    with pytest.raises(ew.ElsewiseError, match="sentences differ from its tree"):
        ew.RuleSet.from_json(json.dumps(record))


def test_altered_policies(tmp_path):
    rows = ew.load(SAVED / "table", model=scam_score).data
    limits = {
        "ranges": {"rent": [40, 150]},
        "allowed": {"system": ["iOS", "unknown"], "photos": [1, 5]},
        "steps": {"hours_since_signup": 0.5},
        "weights": {"rent": 2},
        "links": [{"when": "photos", "then": "description_length", "by": 20}],
        "terms": {"photos": [{"high": 1, "say": "few"}]},
    }

    def from_file(dice):
        (tmp_path / "policy.toml").write_bytes(with_odd_bytes(POLICY.encode(), dice))
        ew.Policy.load(tmp_path / "policy.toml")

    def in_use(dice):
        policy = ew.Policy(**tomllib.loads(POLICY) | with_odd_value(limits, dice))
        assert ew.TableExplainer(scam_score, rows, policy=policy).explain(rows[:1])[0].status != "error"

    check_refusals(from_file, 10 * TRIES)
    check_refusals(in_use, 2 * TRIES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("#" * 1_000_001, "over 1,000,000 bytes", id="large"),
        pytest.param("a." * 400_000 + "a = 1", "not valid TOML", id="dotted"),
        pytest.param("a = " + "[" * 400_000, "not valid TOML", id="nested"),
        pytest.param("max_changes = " + "9" * 9000, "not valid TOML", id="digits"),
        pytest.param("ranges.a = [-1e308, 1]", "write inf", id="vast"),
    ],
)
def test_a_policy_file_past_any_bound_is_refused(text, message, tmp_path):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(ew.ElsewiseError, match=message):
        ew.Policy.load(tmp_path / "policy.toml")
