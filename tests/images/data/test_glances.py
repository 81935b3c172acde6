"""Large files are decoded once, and give the network what they would give afresh."""

from collections import Counter

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import elsewise as ew
from elsewise.images.data import collection, glances, preprocessing

from .. import planted


@pytest.fixture
def photographs(tmp_path, monkeypatch):
    """Pictures of 128 pixels count as large here."""
    monkeypatch.setattr(collection, "LARGE", 10_000)
    monkeypatch.setattr(glances, "_SIDE", 64)
    paths = planted.write(tmp_path, 40)
    for path in paths:
        Image.open(path).resize((160, 128), Image.Resampling.NEAREST).save(path)
    return paths


@pytest.fixture
def decoded(monkeypatch):
    """How often each file has been decoded."""
    counts, decode = Counter(), preprocessing.decode
    monkeypatch.setattr(preprocessing, "decode", lambda path: counts.update([path]) or decode(path))
    return counts


def test_fine_tuning_decodes_each_file_once(photographs, decoded):
    ew.finetune(photographs, timm.create_model("test_resnet"), size=64, layers=1, epochs=1)
    assert decoded == Counter(photographs)


def test_rules_and_their_report_decode_each_file_once(explain, photographs, decoded):
    vision = explain(images=photographs)
    assert "<img" in vision.rules().to_html()
    # The first is also the example that the model is tried on.
    assert {decoded[path] for path in photographs[1:]} == {1}
    afresh = vision.state.classifier.probabilities([Image.open(path) for path in photographs])
    assert np.array_equal(vision.state.classifier.probabilities(photographs), afresh)
    assert vision.regions(photographs[0])["c1"].shape == (128, 160)


def test_a_file_that_has_changed_is_decoded_again(explain, photographs):
    vision = explain(images=photographs)
    photographs[0].write_bytes(photographs[1].read_bytes())
    assert list(vision.predict(photographs[:3])) == ["clean", "clean", "marked"]


def test_a_network_for_one_channel_gets_no_kept_colours(explain, photographs):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(1, 4, 8, 8), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(256, 2)
    own = lambda picture: np.atleast_3d(np.asarray(picture.resize((64, 64)), "f4") / 255).transpose(2, 0, 1)  # noqa: E731
    vision = explain(torch.nn.Sequential(*layers), photographs, preprocess=own, labels=[None] * 40)
    assert vision.state.classifier.pipeline.input(photographs[3]).shape == (1, 64, 64)
