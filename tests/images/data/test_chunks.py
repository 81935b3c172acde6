"""Workers give the answers of one process."""

import os
import sys
import time

import cloudpickle
import numpy as np
import pytest
import torch
from PIL import Image

import elsewise as ew
from elsewise.images.data.chunks import ahead, in_chunks
from elsewise.images.data.preprocessing import Pipeline
from elsewise.images.data.sources import Item

from .. import planted


class Watched(planted.RedDetector):
    """Leaves a file for each process that runs it."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def forward(self, batch):
        (self.folder / str(os.getpid())).touch()
        return super().forward(batch)


@pytest.fixture(scope="module", autouse=True)
def importable_here():
    """Workers cannot import the tests, so the classes in them must travel whole."""
    modules = planted, sys.modules[__name__]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    yield
    for module in modules:
        cloudpickle.unregister_pickle_by_value(module)


def test_fitting_on_workers_gives_the_same_explainer(explain, tmp_path):
    pictures = [planted.random_scene(seed, seed % 2) for seed in range(200)]
    zones = {"rim": (0, 0, 1, 0.2)}
    serial, parallel = (
        explain(images=pictures, zones=zones),
        explain(Watched(tmp_path), pictures, zones=zones, n_jobs=2),
    )
    assert len(list(tmp_path.iterdir())) > 1
    assert parallel.concepts == serial.concepts
    assert parallel.state.measured.table.equals(serial.state.measured.table)
    assert np.array_equal(parallel.state.measured.probabilities, serial.state.measured.probabilities)


def test_workers_find_relative_paths_from_any_folder(vision, folder, paths, monkeypatch):
    vision.predict(paths, n_jobs=2)
    monkeypatch.chdir(folder)
    relative = [path.relative_to(folder) for path in paths]
    assert vision.measure(relative, n_jobs=2).equals(vision.measure(relative))
    assert list(vision.predict(relative, n_jobs=2)) == ["marked", "clean"] * 60


def test_an_image_gets_one_explanation_whatever_the_workers_and_the_company(vision, paths):
    together = vision.explain(paths[:6:2], passes=60, n_jobs=2)
    for case, after, path in zip(together, together.counterfactuals, paths[:6:2], strict=True):
        alone = vision.explain([path], passes=60)
        assert case == alone[0]
        assert case.status == "found"
        assert np.array_equal(after, alone.counterfactuals[0])


def test_an_unreadable_file_is_named_from_a_worker(vision, paths, tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(ew.ElsewiseError, match=r"empty\.png: the file is empty"):
        vision.measure([*paths, tmp_path / "empty.png"], n_jobs=2)
    with pytest.raises(ew.ElsewiseError, match="n_jobs=0"):
        vision.predict(paths, n_jobs=0)


class Shades(torch.utils.data.Dataset):
    """Counts how often it is pickled."""

    sent = 0

    def __getitem__(self, index):
        return Image.new("L", (4, 4), index)

    def __getstate__(self):
        self.sent += 1
        return {}


def test_a_dataset_is_sent_once_and_not_with_every_chunk():
    def shades(_, sources):
        return [Pipeline().load(source).picture.getpixel((0, 0))[0] for source in sources]

    dataset = Shades()
    chunks = in_chunks(shades, None, [Item(dataset, index) for index in range(40)], "", n_jobs=2, size=4)
    assert np.concatenate(list(chunks)).tolist() == list(range(40))
    assert dataset.sent == 1


def test_a_dataset_that_seeks_in_one_file_is_read_by_one_thread_at_a_time(monkeypatch):
    class Seeking:
        def __getitem__(self, index):
            self.position = index
            time.sleep(0.001)
            return None, self.position

    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    dataset = Seeking()
    assert [label for _, label in ahead(Item.fetch, (Item(dataset, at) for at in range(20)))] == list(
        range(20)
    )
