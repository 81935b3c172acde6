"""Maps lie over the image the right way up, whatever the order of a layer's axes."""

import pytest
import timm
import torch
import torchvision
import transformers
from torch import nn

from elsewise.errors import ElsewiseError
from elsewise.images.models.layer_pairs import unpacked, usual_pair
from elsewise.images.models.onnx_network import OnnxNetwork
from elsewise.images.models.torch_network import TorchNetwork

SMALL = {
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 64,
    "patch_size": 8,
}
TINY = {"img_size": (64, 96), "patch_size": 8, "embed_dim": 24, "depth": 2, "num_heads": 2, "num_classes": 2}


def hugging_face(kind, **options):
    config = getattr(transformers, f"{kind}Config")(**options)
    return getattr(transformers, f"{kind}ForImageClassification")(config)


class Unfolding(nn.Module):
    """Patches without a convolution, and the tokens' axis before the images'."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Linear(3 * 64, 20), nn.LayerNorm(20), nn.Linear(20, 2)

    def forward(self, batch):
        tokens = self.embed(nn.functional.unfold(batch, 8, stride=8).permute(2, 0, 1))
        return self.head(self.norm(tokens).mean(0))


class Cube(nn.Module):
    """Its last layer has 8 x 8 cells and 8 channels."""

    def __init__(self, order):
        super().__init__()
        self.conv, self.last, self.head, self.order = (
            nn.Conv2d(3, 8, 8, 8),
            nn.ReLU(),
            nn.Linear(512, 2),
            order,
        )

    def forward(self, batch):
        return self.head(self.last(self.conv(batch).permute(*self.order)).flatten(1))


# The model, its input's width, and the layer with its maps' shape
MODELS = {
    "vit": (lambda: timm.create_model("vit_tiny_patch16_224", **TINY), 96, "norm", (24, 8, 12)),
    "registers": (
        lambda: timm.create_model("vit_small_patch14_reg4_dinov2", **TINY),
        96,
        "norm",
        (24, 8, 12),
    ),
    "distilled": (
        lambda: timm.create_model("deit_tiny_distilled_patch16_224", **TINY),
        96,
        "norm",
        (24, 8, 12),
    ),
    "swin": (
        lambda: timm.models.SwinTransformer((64, 96), 4, 3, 2, "avg", 12, (1, 1), (1, 2), window_size=4),
        96,
        "norm",
        (24, 8, 12),
    ),
    "torchvision vit": (
        lambda: torchvision.models.VisionTransformer(64, 8, 2, 2, 24, 48, num_classes=2),
        64,
        "encoder.ln",
        (24, 8, 8),
    ),
    "torchvision swin": (
        lambda: torchvision.models.SwinTransformer([4, 4], 12, [1, 1], [1, 2], [4, 4], num_classes=2),
        96,
        "permute",
        (24, 8, 12),
    ),
    "hf vit": (lambda: hugging_face("ViT", **SMALL), 64, "vit.layernorm", (24, 8, 8)),
    "hf deit": (lambda: hugging_face("DeiT", **SMALL), 64, "deit.layernorm", (24, 8, 8)),
    "hf registers": (
        lambda: hugging_face("Dinov2WithRegisters", **SMALL),
        96,
        "dinov2_with_registers.layernorm",
        (24, 8, 12),
    ),
    "hf swin": (
        lambda: hugging_face(
            "Swin", image_size=64, embed_dim=12, depths=[1, 1], num_heads=[1, 2], window_size=4
        ),
        64,
        "swin.layernorm",
        (24, 8, 8),
    ),
    "no convolution": (Unfolding, 96, "norm", (20, 8, 12)),
    "cube, channels last": (lambda: Cube((0, 2, 3, 1)), 64, "last", (8, 8, 8)),
    "cube, channels first": (lambda: Cube((0, 1, 2, 3)), 64, "last", (8, 8, 8)),
}


def cell_that_answers(network, width):
    """To a mark in row 2 and column 5 of the cells."""
    batch = torch.rand(1, 3, 64, width, generator=torch.Generator().manual_seed(0)).repeat(2, 1, 1, 1)
    batch[1, :, 16:24, 40:48] = torch.tensor([3.0, -3, 1])[:, None, None]
    maps = network.run(batch)[0]
    return divmod(int((maps[1] - maps[0]).square().sum(0).argmax()), maps.shape[3])


@pytest.mark.parametrize("name", MODELS)
def test_the_last_tokens_or_maps_lie_over_the_image(name):
    build, width, layer, shape = MODELS[name]
    torch.manual_seed(0)
    network = TorchNetwork(build(), example := torch.zeros(1, 3, 64, width), None)
    assert (network.layer, network.run(example)[0].shape[1:]) == (layer, shape)
    assert cell_that_answers(network, width) == (2, 5)


@pytest.mark.parametrize("name", ["registers", "swin"])
def test_a_transformer_in_onnx_gives_the_same_maps(name, tmp_path):
    model, batch = MODELS[name][0]().eval(), torch.rand(2, 3, 64, 96)
    torch.onnx.export(model, (batch,), tmp_path / "model.onnx", verbose=False)
    theirs, ours = OnnxNetwork(tmp_path / "model.onnx", batch, None), TorchNetwork(model, batch, None)
    torch.testing.assert_close(theirs.run(batch)[0], ours.run(batch)[0], atol=1e-3, rtol=1e-3)
    # Read as a pair of layers, it must also answer when no maps are asked for.
    pair = theirs.at(usual_pair(theirs.candidates))
    torch.testing.assert_close(pair.run_layers(batch, [])[1], ours.run(batch)[1], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "name", ["vit", "registers", "distilled", "torchvision vit", "hf vit", "hf registers"]
)
def test_a_class_token_is_read_beside_patches_that_lie_over_the_image(name):
    build, width, layer, (channels, *grid) = MODELS[name]
    torch.manual_seed(0)
    network = TorchNetwork(build(), example := torch.rand(1, 3, 64, width), None)
    pair = network.at(usual_pair(network.candidates))
    patches, token = unpacked(pair.run(example)[0], channels)
    assert pair.layer.endswith(f"+{layer}[0]")
    assert list(patches.shape[1:3]) == grid
    assert token.eq(network.outputs(example, [layer])[0][layer][0, 0]).all()
    assert cell_that_answers(network.at(pair.layer.partition("+")[0]), width) == (2, 5)


def test_a_class_token_alone_is_refused():
    with pytest.raises(ElsewiseError, match=r"as in 'norm\+norm\[0\]'"):
        TorchNetwork(MODELS["vit"][0](), torch.zeros(1, 3, 64, 96), "norm[0]")


def test_the_candidates_are_the_last_layers_at_each_resolution():
    network = TorchNetwork(torchvision.models.resnet18(num_classes=2), torch.zeros(1, 3, 64, 64), None)
    assert [layer.name for layer in network.candidates] == ["layer4", "layer3", "layer2", "layer1", "relu"]
    assert network.at("layer3").run(torch.zeros(1, 3, 64, 64))[0].shape == (1, 256, 4, 4)


def test_a_compiled_model_that_has_run_gives_its_maps():
    model, batch = Cube((0, 1, 2, 3)), torch.rand(2, 3, 64, 64)
    outer = nn.Sequential(compiled := torch.compile(model, backend="eager"))
    with torch.no_grad():
        outer.eval()(batch)
    for wrapped in (compiled, outer, nn.DataParallel(model)):
        assert torch.equal(TorchNetwork(wrapped, batch, None).run(batch)[0], model.conv(batch).relu())
