"""The network gets the pixels that it gets in production."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.utils.data import TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import pil_to_tensor, to_tensor

import elsewise as ew

from .. import planted

PICTURES = [planted.random_scene(number, number % 2 == 0) for number in range(24)]
LABELS = ["marked", "clean"] * 12


class Watched(nn.Module):
    """Remembers its last input, and brings it to the detector's scale by `first`."""

    def __init__(self, first=lambda batch: batch):
        super().__init__()
        self.first, self.detector = first, planted.RedDetector()

    def forward(self, batch):
        self.last = batch.clone()
        return self.detector(self.first(batch))


def mirrored(path):
    return ImageOps.mirror(Image.open(path))


def test_an_image_folder_is_read_by_its_own_loader_also_after_saving(folder, paths, tmp_path):
    dataset, model = ImageFolder(folder, to_tensor, loader=mirrored), Watched()
    ew.ImageExplainer(model, dataset).save(tmp_path / "saved")
    with pytest.raises(ew.ElsewiseError, match="loader="):
        ew.load(tmp_path / "saved", model=model, preprocess=to_tensor)
    ew.load(tmp_path / "saved", model=model, preprocess=to_tensor, loader=mirrored).predict(paths[:1])
    assert torch.equal(model.last[0], to_tensor(mirrored(paths[0])))


def test_a_later_dataset_is_read_by_its_loader_too(explain, folder):
    dataset, model = ImageFolder(folder, to_tensor, loader=mirrored), Watched()
    assert explain(model).measure(dataset).index[-1] == dataset.samples[-1][0]
    assert torch.equal(model.last[-1], dataset[-1][0])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_bytes_reach_the_model_as_bytes(order, tmp_path):
    tensors = torch.stack([pil_to_tensor(picture) for picture in PICTURES]).permute(order)
    model = Watched(lambda batch: batch.permute(*np.argsort(order)) / 255)
    ew.ImageExplainer(model, TensorDataset(tensors), labels=LABELS).save(tmp_path / "saved")
    assert list(ew.load(tmp_path / "saved", model=model).predict(tensors[:2])) == LABELS[:2]
    assert model.last.dtype == torch.uint8
    assert torch.equal(model.last, tensors[:2])


def test_a_loader_serves_many_bands_of_any_depth(tmp_path):
    for number, picture in enumerate(PICTURES):
        (tmp_path / "bands" / LABELS[number]).mkdir(parents=True, exist_ok=True)
        bands = np.pad(np.asarray(picture, np.uint16) * 40, ((0, 0), (10, 10), (0, 4)))
        np.save(tmp_path / "bands" / LABELS[number] / f"{number}.npy", bands)
    own = {"loader": np.load, "preprocess": lambda bands: torch.from_numpy(bands[:, 10:-10].T.mT / 10200)}
    model, first = Watched(lambda batch: batch[:, :3]), tmp_path / "bands/marked/0.npy"
    ew.ImageExplainer(model, tmp_path / "bands", **own).save(tmp_path / "saved")
    vision, mark = ew.load(tmp_path / "saved", model=model, **own), np.load(first)[..., 0] == 10200
    assert vision.regions(first)["c1"][mark].mean() > 0.9
    [after] = vision.explain([first]).counterfactuals
    assert (after.dtype, after.shape) == (np.uint16, (64, 84, 7))
    assert list(vision.predict([first, after])) == ["marked", "clean"]


class LikeAlbumentations:
    def add_targets(self, targets):
        raise NotImplementedError

    def __call__(self, *, image):
        return {"image": (image / 255).astype(np.float32)}


def test_a_pipeline_that_takes_arrays_by_name(explain, paths):
    assert list(explain(preprocess=LikeAlbumentations()).predict(paths[:2])) == ["marked", "clean"]


def test_a_timm_model_for_one_channel_brings_grey_preprocessing(paths):
    model = timm.create_model("test_resnet", in_chans=1, num_classes=2, zero_init_last=False)
    model.pretrained_cfg["input_size"] = 3, 64, 64
    vision = ew.ImageExplainer(model, paths[:16], labels=[None] * 16, refine=False)
    assert vision.state.classifier.input_shape == (1, 64, 64)


def test_deep_files_share_one_scale_that_no_single_pixel_moves(tmp_path):
    files = [tmp_path / f"{number}.png" for number in range(25)]
    for number, file in enumerate(files):
        values = np.asarray(planted.scene(number).convert("L"), np.uint16) * {0: 1, 24: 300}.get(number, 16)
        values[0, 0] = 60_000 if number == 1 else values[0, 0]
        Image.fromarray(values).save(file)
    model, options = Watched(), {"preprocess": to_tensor}
    ew.ImageExplainer(model, files[:24], labels=[None] * 24, **options).save(tmp_path / "saved")
    vision = ew.load(tmp_path / "saved", model=model, **options)
    vision.predict(files[:3])
    stored = np.array([np.asarray(Image.open(file)) for file in files[:3]])
    assert np.allclose(model.last[:, 0], (stored / 4095).clip(0, 1), atol=1 / 255)
    with pytest.raises(ew.ElsewiseError, match="white is 4095"):
        vision.predict(files[24:])
