"""Each fast path gives what the slow one gives, and is left where it would not."""

import gc
from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageOps
from torch import nn

import elsewise as ew
from elsewise.images.models import devices
from elsewise.images.training import frozen_stages

from .. import planted


def coloured(count, first=0):
    return [
        (planted.scene(seed, [(colour := ["red", "blue"][seed % 2], seed % 20, seed % 23, 40)]), colour)
        for seed in range(first, first + count)
    ]


def tuned(images):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        backbone = timm.create_model("test_resnet", zero_init_last=False)
    return ew.finetune(images, backbone, size=64, layers=1, epochs=1)


def test_after_finetune_the_frozen_layers_run_only_on_other_images(monkeypatch):
    monkeypatch.setattr("elsewise.images.concepts.importance._TRIALS", 0)
    images, rows = coloured(100), []
    cnn = tuned(images[:80])
    slow = ew.ImageExplainer(deepcopy(cnn), images[::-1], refine=False)
    cnn.stages[0].register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    fast = ew.ImageExplainer(cnn, images[::-1], refine=False)
    untrained, probes = 16 + 20, 12
    assert sum(rows) <= untrained + probes
    assert np.allclose(fast.state.measured.probabilities, slow.state.measured.probabilities, atol=1e-5)
    assert np.allclose(
        fast.state.measured.table.filter(like="amount"),
        slow.state.measured.table.filter(like="amount"),
        atol=1e-2,
    )


def swap_the_activation(cnn):
    cnn.stages[2] = nn.Tanh()
    return {}


def change_a_frozen_weight(cnn):
    next(cnn.parameters()).data[0] *= -1
    return {}


CHANGES = {
    "weight": change_a_frozen_weight,
    "activation": swap_the_activation,
    "preprocessing": lambda cnn: {"preprocess": lambda image: cnn.preprocess(ImageOps.mirror(image))},
    "early layer": lambda cnn: {"layer": "stages.4"},
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.filterwarnings("ignore:The CNN scores near")
def test_stored_outputs_are_not_used_once_they_are_stale(change):
    images = coloured(30)
    cnn = tuned(images)
    vision = ew.ImageExplainer(cnn, images, refine=False, **CHANGES[change](cnn))
    assert np.allclose(vision.state.measured.table, vision.measure(images), atol=1e-4)


def test_a_file_that_changed_after_finetune_is_run_again(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(30)]
    for path, (picture, _) in zip(paths, coloured(30), strict=True):
        picture.save(path)
    labels = ["red", "blue"] * 15
    cnn = tuned(list(zip(paths, labels, strict=True)))
    for path in paths[5:15]:
        ImageOps.flip(Image.open(path)).save(path)
    vision = ew.ImageExplainer(cnn, paths, labels=labels, refine=False)
    assert np.allclose(
        vision.state.measured.probabilities, vision.state.classifier.probabilities(paths), atol=1e-5
    )


def test_stored_outputs_go_with_their_network():
    gc.collect()
    before, cnn = len(frozen_stages._STORED), tuned(coloured(30))
    assert len(frozen_stages._STORED) == before + 1
    del cnn
    gc.collect()
    assert len(frozen_stages._STORED) == before


def test_training_in_bfloat16_leaves_a_float32_network_that_has_learned(monkeypatch):
    monkeypatch.setattr(devices, "_has_bfloat16", lambda device: True)
    reduced = tuned(coloured(40))
    monkeypatch.undo()
    assert {weights.dtype for weights in reduced.parameters()} == {torch.float32}
    assert reduced.record.validation_accuracy == 1
