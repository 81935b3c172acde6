import errno
import json

import pytest

from elsewise import store
from elsewise.errors import ElsewiseError


@pytest.fixture
def saved(tmp_path):
    store.save(tmp_path / "saved", "thing", {"a.bin": b"first"})
    return tmp_path / "saved"


def test_a_save_replaces_an_earlier_one_whole(saved):
    store.save(saved, "thing", {"b.bin": b"second"})
    assert store.load(saved) == store.Saved("thing", {"b.bin": b"second"})
    assert sorted(path.name for path in saved.parent.rglob("*")) == ["b.bin", "elsewise.json", "saved"]


def test_other_files_are_never_replaced(saved):
    (saved / "notes.txt").write_text("mine")
    for folder in saved, saved.parent, saved / "notes.txt":
        with pytest.raises(ElsewiseError, match="holds other files"):
            store.save(folder, "thing", {})
    assert (saved / "notes.txt").read_text() == "mine"


def test_a_full_disk_loses_nothing(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store, "fsync", full)
    with pytest.raises(ElsewiseError, match="No space left"):
        store.save(saved, "thing", {"a.bin": b"second"})
    with pytest.raises(ElsewiseError, match="No space left"):
        store.write_file(saved / "a.bin", "second")
    assert store.load(saved).files == {"a.bin": b"first"}
    assert len(list(saved.parent.rglob("*"))) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade"),
        ({"sha256": {"../a.bin": ""}}, "damaged"),
        ({"sha256": {"a.bin": "0"}}, "altered"),
    ],
)
def test_an_altered_save_is_refused(saved, change, message):
    manifest = saved / store.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ElsewiseError, match=message):
        store.load(saved)
