"""Fine-tuning, on a small real architecture with random weights."""

import shutil

import pytest
import timm
import torch

import elsewise as ew
from elsewise.images.training import prune
from elsewise.images.training.loop import depths
from elsewise.images.training.network import Record, TunedNetwork

from .. import planted


@pytest.fixture(scope="module")
def backbone():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return timm.create_model("test_resnet", zero_init_last=False)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    root = tmp_path_factory.mktemp("coloured")
    for number in range(80):
        colour = ["red", "blue"][number % 2]
        (root / colour).mkdir(exist_ok=True)
        planted.scene(number, [(colour, number % 20, number % 23, 40)]).save(root / colour / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def cnn(pictures, backbone):
    return ew.finetune(pictures, backbone, size=64, layers=2, epochs=1)


def test_it_learns_and_carries_its_classes_and_preprocessing(cnn, pictures):
    vision = ew.ImageExplainer(cnn, pictures)
    assert vision.classes == cnn.classes == ["blue", "red"]
    assert vision.rules(evidence=False).evidence.model_accuracy.value > 0.9


def test_it_trains_the_same_where_gradients_are_switched_off(cnn, pictures, backbone):
    with torch.inference_mode():
        assert ew.finetune(pictures, backbone, size=64, layers=2, epochs=1).files() == cnn.files()


def test_only_the_last_convolutions_change_and_the_backbone_is_left_alone(cnn, backbone):
    def kernels(model):
        return [part.weight for part in model.modules() if isinstance(part, torch.nn.Conv2d)]

    assert sum(not torch.equal(*pair) for pair in zip(kernels(cnn), kernels(backbone), strict=True)) == 2
    assert backbone.training


def test_the_depth_is_chosen_and_a_seed_repeats_without_touching_the_global_generator(pictures, backbone):
    state = torch.get_rng_state()
    first, second = (ew.finetune(pictures, backbone, size=64, epochs=3, seed=1) for _ in range(2))
    assert first.record.layers in (1, 2, 3)
    assert first.files() == second.files()
    assert torch.equal(torch.get_rng_state(), state)


def test_no_training_image_is_held_out_even_renamed_and_with_another_seed(cnn, pictures, tmp_path):
    untouched = {path.name for path in ew.ImageExplainer(cnn, pictures).held_out}
    for path in pictures.glob("*/*"):
        shutil.copy(path, tmp_path / f"moved-{path.name}")
    assert len(untouched) == 16
    assert {path.name for path in ew.ImageExplainer(cnn, tmp_path, seed=7).held_out} == {
        f"moved-{n}" for n in untouched
    }
    with pytest.raises(ew.ElsewiseError, match="trained on all these images"):
        ew.ImageExplainer(cnn, [path for path in pictures.glob("*/*") if path.name not in untouched])


def test_a_budget_leaves_that_many_maps_and_without_one_all_stay(cnn, pictures, backbone):
    for pruned in (
        ew.finetune(pictures, backbone, size=64, maps=3, epochs=1),
        prune(cnn, pictures, 3, epochs=1),
    ):
        concepts = ew.ImageExplainer(pruned, pictures, method="contours").concepts
        assert sorted(int(concept.id) for concept in concepts) == pruned.maps
        assert len(pruned.maps) == 3
        assert pruned.record.validation_accuracy > 0.8
    assert len(cnn.maps) == backbone.num_features


def test_the_network_and_its_explainer_load_with_nothing_passed_back(cnn, pictures, tmp_path):
    vision = ew.ImageExplainer(cnn, pictures)
    cnn.save(tmp_path / "cnn")
    vision.save(tmp_path / "vision")
    loaded, batch = ew.load(tmp_path / "cnn"), torch.rand(2, 3, 64, 64)
    assert torch.equal(loaded(batch), cnn(batch))
    assert ew.ImageExplainer(loaded, pictures, seed=3).held_out == vision.held_out
    assert ew.load(tmp_path / "vision").measure(pictures).equals(vision.measure(pictures))


@pytest.mark.parametrize("options", [{"output_stride": 16}, {"act_layer": "silu"}])
def test_a_backbone_built_with_options_loads_as_the_same_network(options, tmp_path):
    record = Record(backbone="test_resnet", preprocess=planted.PREPROCESS, classes=[0, 1])
    network = TunedNetwork(timm.create_model("test_resnet", zero_init_last=False, **options), record)
    network.save(tmp_path / "cnn")
    batch = torch.rand(2, 3, 64, 64)
    assert torch.equal(ew.load(tmp_path / "cnn")(batch), network(batch))


def test_a_backbone_that_would_load_as_another_is_not_saved(tmp_path):
    record = Record(backbone="test_resnet", preprocess=planted.PREPROCESS, classes=[0, 1])
    backbone = timm.create_model("test_resnet")
    backbone.maxpool = torch.nn.AvgPool2d(2)
    with pytest.raises(ew.ElsewiseError, match="would not load as it is"):
        TunedNetwork(backbone, record).save(tmp_path / "cnn")


def test_blocks_that_start_as_the_identity_are_kept():
    record = Record(backbone="test_resnet", preprocess=planted.PREPROCESS, classes=[0, 1])
    model = timm.create_model("test_resnet", layers=(1, 1, 1, 2))
    assert TunedNetwork(model, record).stages[-1] is model.layer4[1]


@pytest.mark.parametrize("name", ["vgg11", "resnet18", "mobilenetv3_small_050", "convnext_atto"])
def test_backbones_are_cut_into_stages_that_give_their_own_maps(name):
    with torch.device("meta"):
        model = timm.create_model(name)
    # VGG's dense layers are most of its weight, and are never run.
    model.pre_logits = torch.nn.Identity()
    for weights in model.to_empty(device="cpu").state_dict().values():
        weights.copy_(torch.rand(weights.shape) / weights[0].numel() if weights.ndim else 0)
    network = TunedNetwork(model, Record(backbone=name, preprocess=planted.PREPROCESS, classes=[0, 1]))
    batch = torch.rand(1, 3, 64, 64)
    expected = model.features[:-1](batch) if name == "vgg11" else model.forward_features(batch)
    assert torch.allclose(network.stages(batch), expected)
    assert [sum(weights.ndim == 4 for weights in depth.parameters) for depth in depths(network)[:2]] == [1, 2]


@pytest.mark.parametrize(
    ("inside", "options", "message"),
    [
        ("red", {}, "no classes"),
        (".", {"labels": lambda path: "same"}, "only the class 'same'"),
        (".", {"backbone": "resnet81"}, "Did you mean"),
        (".", {"maps": 0}, "maps=0"),
        (".", {"size": 50_000, "backbone": timm.create_model("test_resnet")}, "size=50000"),
        (".", {"groups": lambda path: 1}, "too few to train"),
    ],
)
def test_what_cannot_be_trained_is_refused(pictures, inside, options, message):
    with pytest.raises(ew.ElsewiseError, match=message):
        ew.finetune(pictures / inside, **options)
