"""An output is understood or refused."""

import numpy as np
import onnx
import pytest
import timm
import torch
from torch import nn

import elsewise as ew

from .. import planted

EMBEDDED = {
    "tuple": (lambda logits: (logits.repeat(1, 3).flip(1), logits), 1),
    "dict": (lambda logits: {"features": logits.repeat(1, 3).flip(1), "scores": logits}, "scores"),
}


@pytest.mark.parametrize("kind", EMBEDDED)
def test_an_embedding_is_not_taken_for_the_scores(kind, explain, paths):
    finish, name = EMBEDDED[kind]
    assert list(explain(planted.Finished(finish)).predict(paths[:2])) == ["marked", "clean"]
    with pytest.raises(ew.ElsewiseError, match=r"several outputs.*output="):
        explain(planted.Finished(finish), labels=[None] * 40)
    assert list(explain(planted.Finished(finish), labels=[None] * 40, output=name).predict(paths[:2])) == [
        1,
        0,
    ]


def test_two_heads_need_one_picked_also_in_onnx_with_an_open_batch(explain, paths, tmp_path):
    model, file = planted.Finished(lambda logits: (logits.flip(1), logits)).eval(), tmp_path / "heads.onnx"
    batch = [{0: torch.export.Dim("n")}]
    torch.onnx.export(
        model,
        (torch.zeros(2, 3, 64, 64),),
        file,
        output_names=["a", "b"],
        dynamic_shapes=batch,
        verbose=False,
    )
    graph = onnx.load(file)
    graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    with pytest.raises(ew.ElsewiseError, match="several outputs: 'a', 'b'"):
        explain(graph)
    explain(graph, output="b").save(tmp_path / "saved")
    loaded = ew.load(tmp_path / "saved", model=graph)
    assert list(loaded.predict(paths[:2])) == ["marked", "clean"]


def amount(logits):
    return 20 + logits[:, 1:]


def test_an_amount_is_predicted_as_it_is_and_takes_a_range(explain, paths):
    vision = explain(model := planted.Finished(amount), labels=[None] * 40)
    own = model(torch.stack([planted.PREPROCESS(planted.random_scene(n, not n % 2)) for n in range(2)]))
    assert np.allclose(vision.predict(paths[:2]), own.detach()[:, 0], rtol=1e-6)
    assert vision.classes == ["below 30", "30 or more"]
    case = vision.explain(paths[:1], (None, 22))[0]
    assert (case.status, case.score) == ("found", pytest.approx(own[0].item()))
    assert case.answers[0].score == pytest.approx(20, abs=0.5)


def test_a_cut_off_on_an_amount_makes_classes(explain, paths):
    vision = explain(planted.Finished(amount), threshold=25, labels=[30, 20, 31, 19] * 10)
    assert list(vision.predict(paths[:2])) == ["25 or more", "below 25"]
    assert list(vision.state.measured.labels[:2]) == ["25 or more", "below 25"]
    assert vision.explain(paths[:1])[0].answers[0].outcome == "below 25"


def test_a_range_for_a_signed_number_needs_to_be_told_what_it_is(explain, paths):
    model = planted.Finished(lambda logits: logits[:, 1] - logits[:, 0])
    with pytest.raises(ew.ElsewiseError, match='output="amount"'):
        explain(model, labels=[None] * 40).explain(paths[:1], (None, 0.3))
    assert explain(model, labels=[None] * 40, output="amount").predict(paths[1:2]) == [-5]


def test_a_model_that_gives_only_labels_is_refused(explain):
    with pytest.raises(ew.ElsewiseError, match="only labels"):
        explain(planted.Finished(lambda logits: logits.argmax(1)))


def like_imagenet(logits):
    """A mark makes a tabby and a Persian cat likely, each less so than a beagle."""
    wide = logits.new_full((len(logits), 1000), -30)
    wide[:, 281] = wide[:, 283] = (logits[:, 1] > 5) * 30.0 - 30
    wide[:, 162] = 0.3
    return wide


@pytest.mark.parametrize(
    "classes",
    [
        ["cat", "dog"],
        {"cat": ["tabby", "Persian cat"], "dog": range(151, 269)},
        {"cat": [281, 283], "dog": ...},
    ],
)
def test_grouped_outputs_add_up(classes, explain, paths):
    vision = explain(planted.Finished(like_imagenet), classes=classes, labels=[None] * 40)
    assert list(vision.predict(paths[:2])) == ["cat", "dog"]
    assert vision.state.classifier.probabilities(paths[:1])[0, 0] == pytest.approx(2 / (2 + np.exp(0.3)))


@pytest.mark.parametrize(
    ("classes", "message"),
    [({"cat": "taby", "dog": ...}, "mean 'tabby'"), ({"a": [1, 2], "b": [2]}, "overlapping")],
)
def test_faulty_groups_are_named(classes, message, explain):
    with pytest.raises(ew.ElsewiseError, match=message):
        explain(planted.Finished(like_imagenet), classes=classes)


def test_a_name_brings_the_model_its_preprocessing_and_its_classes(monkeypatch, paths, tmp_path):
    model = timm.create_model("test_resnet", zero_init_last=False)
    model.pretrained_cfg["input_size"] = 3, 64, 64
    model.fc.bias.data[134] = 100
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: model)
    ew.ImageExplainer("test_resnet.r160_in1k", paths[:16], refine=False).save(tmp_path / "saved")
    vision = ew.load(tmp_path / "saved")
    assert (len(set(vision.classes)), vision.classes[281]) == (1000, "tabby")
    assert list(vision.predict(paths[:1])) == ["crane (134)"]


def test_a_backbone_without_a_head_is_refused(paths):
    with pytest.raises(ew.ElsewiseError, match="embedding"):
        ew.ImageExplainer(timm.create_model("test_resnet", num_classes=0), paths[:16])


def test_dead_channels_do_no_harm(explain, paths):
    model = planted.RedDetector()
    model.spread[0].weight.data[1:] = 0
    vision = explain(nn.Sequential(model))
    assert vision.rules().fidelity == 1
    assert [case.status for case in vision.explain(paths[:2])] == ["found", "not_found"]
