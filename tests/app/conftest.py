import os
import shutil
from types import SimpleNamespace

import pytest
import skops.io

from elsewise.app.cli import main
from elsewise.app.demo.listings import make_listings, train_model


@pytest.fixture(scope="session")
def fraud(tmp_path_factory):
    """A model, its history and a queue of flagged listings, in memory and as files."""
    folder = tmp_path_factory.mktemp("fraud")
    history = make_listings(800).rename(columns={"description_length": "text length"})
    features = history.drop(columns=["listing", "verdict"])
    model = train_model(features, history.verdict)
    queue = history[model.predict(history) == "scam"].head(6).drop(columns="verdict")
    queue["listing"] = "00" + queue.listing.astype(str)
    history.to_csv(folder / "history.csv", index=False)
    queue.to_csv(folder / "queue.csv", index=False)
    skops.io.dump(model, folder / "model.skops")
    return SimpleNamespace(folder=folder, history=history, features=features, model=model, queue=queue)


@pytest.fixture
def run(fraud, tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds the fraud files."""
    shutil.copytree(fraud.folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(os.devnull)  # Restores the path, which module:attribute extends.

    def run(command):
        status = main(command.split())
        printed = capsys.readouterr()
        return SimpleNamespace(status=status, out=printed.out, err=printed.err)

    return run
