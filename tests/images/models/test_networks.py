"""The layer is found, its maps are right, the model is left alone, any output is read."""

from copy import deepcopy

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
import torchvision
from torch import nn
from transformers import ResNetConfig, ResNetForImageClassification

from elsewise import ElsewiseError
from elsewise.images.models.network import tensors_in
from elsewise.images.models.onnx_network import OnnxNetwork
from elsewise.images.models.torch_network import TorchNetwork

from .. import planted

BATCH = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def small_vgg():
    model = nn.Module.__new__(torchvision.models.VGG)
    nn.Module.__init__(model)
    model.features = torchvision.models.vgg.make_layers([8, "M", 8, "M", 16, 16, "M"])
    model.avgpool, model.classifier = nn.AdaptiveAvgPool2d(16), nn.Linear(16**3, 2)
    return model


def hugging_face():
    config = ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], id2label=dict(enumerate(planted.CLASSES))
    )
    return ResNetForImageClassification(config)


ARCHITECTURES = {
    "vgg": (small_vgg, "features.9", lambda m, x: m.features[:-1](x)),
    "resnet": (
        lambda: torchvision.models.resnet18(num_classes=2),
        "layer4",
        lambda m, x: nn.Sequential(*list(m.children())[:-2])(x),
    ),
    "mobilenet": (
        lambda: timm.create_model("mobilenetv3_small_050", num_classes=2),
        "blocks",
        lambda m, x: m.forward_features(x),
    ),
    "convnext": (
        lambda: timm.create_model("convnext_atto", num_classes=2),
        "norm_pre",
        lambda m, x: m.forward_features(x),
    ),
    "hugging face": (hugging_face, "resnet", lambda m, x: m.resnet(x).last_hidden_state),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_last_maps_are_found_and_read(name):
    build, layer, features = ARCHITECTURES[name]
    model = build().eval()
    network = TorchNetwork(model, BATCH, None)
    assert network.layer == layer
    assert network.is_linear(next(tensors_in(network.run(BATCH[:1])[1])))
    assert torch.equal(network.run(BATCH)[0], features(model, BATCH))


class Awkward(nn.Module):
    """One in-place ReLU, used twice, in a residual block inside a nested backbone."""

    def __init__(self):
        super().__init__()
        self.body = nn.ModuleDict(
            {"a": nn.Conv2d(3, 4, 3, 4), "b": nn.Conv2d(4, 4, 1), "relu": nn.ReLU(True)}
        )
        self.classify = nn.Conv2d(4, 2, 1)

    def forward(self, batch):
        first = self.body.relu(self.body.a(batch))
        second = self.body.b(first)
        second += first
        return self.classify(self.body.relu(second)).mean((2, 3))


def test_each_use_of_a_module_is_a_layer_and_later_steps_do_not_overwrite_it():
    model = Awkward()
    first = model.body.a(BATCH).relu()
    expected = {
        "body.a": model.body.a(BATCH),
        "body.relu": first,
        "body.b": model.body.b(first),
        None: (model.body.b(first) + first).relu(),
    }
    for layer, maps in expected.items():
        assert torch.equal(TorchNetwork(model, BATCH, layer).run(BATCH)[0], maps)
    assert TorchNetwork(model, BATCH, None).layer == "body.relu#2"


def test_the_layer_is_reported_and_another_can_be_named(vision, explain):
    assert vision.layer == "spread"
    assert "'spread'" in repr(vision)
    assert explain(layer="colours").rules(evidence=False).fidelity == 1
    with pytest.raises(ElsewiseError, match="Did you mean 'spread'"):
        explain(layer="spraed")


class Signed(planted.RedDetector):
    """Red shows as a fall below zero."""

    def __init__(self):
        super().__init__()
        self.spread = self.spread[0]
        self.spread.weight.data *= -1
        self.head.weight.data *= -1


def test_a_concept_may_live_in_negative_activations(explain, paths):
    vision = explain(Signed())
    assert str(vision.rules(evidence=False)[0].conditions[0]).endswith("is present")
    assert [vision.regions(path)["c1"].any() for path in paths[50:54]] == [True, False, True, False]


def condition_of(model):
    parts = list(model.modules())
    return (
        [(part.training, len(part._forward_hooks), len(part._forward_pre_hooks)) for part in parts],
        [(weights.requires_grad, weights.grad, weights.dtype) for weights in model.parameters()],
        {name: (tensor.tolist(), tensor.stride()) for name, tensor in model.state_dict().items()},
    )


def test_a_model_in_training_runs_in_eval_mode_and_is_left_as_it_was(explain, paths):
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(0.9), planted.RedDetector()).double().train()
    model[2].spread.eval().requires_grad_(False)
    before, generator = condition_of(model), torch.get_rng_state()
    vision = explain(model)
    vision.rules()
    assert list(vision.predict(paths[:4])) == ["marked", "clean"] * 2
    assert condition_of(model) == before
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_model_that_fails_midway_is_left_as_it_was(explain):
    def fail_on_batches(logits):
        if len(logits) > 1:
            raise RuntimeError("broken")
        return logits

    model = planted.Finished(fail_on_batches).train()
    before = condition_of(model)
    with pytest.raises(RuntimeError, match="broken"):
        explain(model)
    assert condition_of(model) == before


def test_inputs_go_to_the_device_that_the_model_is_on():
    devices = []
    model = planted.RedDetector().to("meta")
    model.register_forward_pre_hook(lambda _, inputs: devices.append(inputs[0].device.type))
    with pytest.raises(NotImplementedError, match="meta"):
        TorchNetwork(model, BATCH, None)
    assert devices == ["meta"]


@pytest.mark.parametrize("flatten", [torch.Tensor.view, torch.Tensor.reshape])
def test_a_full_batch_gives_the_models_own_scores_however_it_flattens(flatten):
    class Flat(nn.Conv2d):
        def forward(self, batch):
            return flatten(super().forward(batch), len(batch), -1)[:, ::700]

    model, batch = nn.Sequential(nn.Conv2d(3, 4, 4, 4), Flat(4, 8, 1)), torch.rand(4, 3, 64, 64)
    network = TorchNetwork(model, batch, "0")
    batch = batch.repeat(network.batch_values // batch.numel() + 1, 1, 1, 1)
    assert torch.allclose(network.run(batch)[1], model(batch), atol=1e-5)


def test_it_works_inside_inference_mode(explain):
    with torch.inference_mode():
        assert explain().rules(evidence=False).fidelity == 1


OUTPUTS = {
    "logits": lambda logits: logits,
    "probabilities": lambda logits: logits.softmax(1),
    "log-probabilities": lambda logits: logits.log_softmax(1),
    "one logit": lambda logits: logits[:, 1:] - logits[:, :1],
    "one sigmoid": lambda logits: (logits[:, 1] - logits[:, 0]).sigmoid(),
    "tuple": lambda logits: (logits, None),
    "dict": lambda logits: {"loss": torch.zeros(()), "logits": logits},
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_every_kind_of_output_gives_the_same_probabilities(kind, explain, vision, paths):
    other = explain(planted.Finished(OUTPUTS[kind]), paths[:16], refine=False)
    expected = vision.state.classifier.probabilities(paths[:4])
    assert np.allclose(other.state.classifier.probabilities(paths[:4]), expected, atol=1e-6)
    assert list(other.predict(paths[:2])) == ["marked", "clean"]


def test_small_logits_are_not_mistaken_for_probabilities(explain, paths):
    model = planted.RedDetector()
    model.head.weight.data /= 100
    model.head.bias.data /= 100
    assert np.allclose(
        explain(model).state.classifier.probabilities(paths[1:2]), [[0.5125, 0.4875]], atol=1e-4
    )


def test_independent_labels_need_one_named(explain, paths):
    model = planted.Finished(
        lambda logits: torch.stack([logits[:, 0], logits[:, 1] - logits[:, 0]], 1).sigmoid()
    )
    with pytest.raises(ElsewiseError, match="label="):
        explain(model)
    assert list(explain(model, classes=["grey", "red"], label="red").predict(paths[:2])) == ["red", "not red"]


def test_a_threshold_moves_the_decision(explain, paths):
    assert list(explain(threshold=0.001).predict(paths[:2])) == ["marked", "marked"]


def test_a_hugging_face_model_brings_its_classes(explain):
    vision = explain(
        hugging_face(),
        labels=[None] * 40,
        preprocess=lambda image: {"pixel_values": [planted.PREPROCESS(image).numpy()]},
    )
    assert vision.classes == planted.CLASSES


def test_a_model_for_one_channel_gets_grey_pictures(explain, paths):
    model = nn.Sequential(nn.Conv2d(1, 3, 1), planted.RedDetector())
    assert (
        len(
            explain(model, labels=[None] * 40, preprocess=torchvision.transforms.ToTensor()).predict(
                paths[:3]
            )
        )
        == 3
    )


def to_onnx(model, example, path):
    torch.onnx.export(deepcopy(model).eval(), (example,), path, verbose=False)
    return path


class LikeKeras(planted.RedDetector):
    def forward(self, batch):
        maps = self.spread(self.colours(batch.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        return self.head(maps.mean((1, 2))).softmax(1)


def test_an_onnx_file_gives_the_same_maps_and_a_sharp_region(explain, paths, tmp_path):
    model = planted.RedDetector()
    file = to_onnx(model, BATCH[:1], tmp_path / "model.onnx")
    expected = TorchNetwork(model, BATCH, None).run(BATCH)
    for given in (file, onnx.load(file), onnxruntime.InferenceSession(str(file))):
        torch.testing.assert_close(OnnxNetwork(given, BATCH, None).run(BATCH), expected, atol=1e-4, rtol=1e-4)
    vision = explain(file)
    assert vision.rules().fidelity == 1
    assert 0 < vision.regions(paths[0])["c1"].mean() < 0.05


def test_onnx_with_channels_last_and_a_fixed_batch(explain, vision, paths, tmp_path):
    file = to_onnx(LikeKeras(), torch.zeros(3, 64, 64, 3), tmp_path / "keras.onnx")
    keras = explain(file, preprocess=lambda image: np.asarray(image, np.float32) / 255)
    assert np.allclose(
        keras.state.classifier.probabilities(paths[:4]),
        vision.state.classifier.probabilities(paths[:4]),
        atol=1e-5,
    )
    assert torch.allclose(
        keras.look(paths[0]).activations.maps, vision.look(paths[0]).activations.maps, atol=1e-5
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 2)), {}, "no 2-D convolution"),
        (nn.Sequential(nn.Conv2d(3, 2, 1)), {}, "one row of scores"),
        (nn.Sequential(nn.Conv2d(7, 2, 1)), {}, r"failed on an input of shape \(3, 64, 64\)"),
        ("missing.onnx", {}, "not a readable ONNX file"),
        (len, {}, "torch module or an ONNX file"),
        (None, {"classes": ["a", "b", "c"]}, "tells 2 apart"),
        (None, {"preprocess": None}, "Pass preprocess="),
        (None, {"preprocess": lambda image: image}, "returned a picture"),
        (None, {"preprocess": lambda image: torch.rand(3, 64, 64)}, "random"),
        (None, {"method": "contour"}, "Did you mean 'contours'"),
        (None, {"zones": {"mouth": (10, 20, 30, 40)}}, "Zone 'mouth'"),
    ],
)
def test_what_cannot_be_used_is_refused_in_one_line(explain, model, options, message):
    with pytest.raises(ElsewiseError, match=message) as error:
        explain(model, **options)
    assert "\n" not in str(error.value)
