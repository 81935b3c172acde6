"""Where images come from, and that related ones stay on one side of the held-out split."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision.datasets import ImageFolder

import elsewise as ew
from elsewise.images.data.collection import survey
from elsewise.images.data.inventory import list_images
from elsewise.images.data.splits import set_aside

from .. import planted


def sides(vision, keys):
    """For each key, the parts of the split that its images are in."""
    found = {}
    for name, rows in vars(vision.state.measured.parts).items():
        for row in rows:
            found.setdefault(keys(vision.state.measured.sources[row]), set()).add(name)
    return list(found.values())


def test_a_patient_column_beside_the_folders_is_honoured_unasked(tmp_path, explain):
    paths = planted.write(tmp_path, 60)
    patients = {path.name: number // 5 for number, path in enumerate(paths)}
    pd.DataFrame({"file": list(patients), "patient_id": list(patients.values())}).to_csv(
        tmp_path / "about.csv"
    )
    assert all(len(own) == 1 for own in sides(explain(images=tmp_path), lambda path: patients[path.name]))


@pytest.mark.parametrize(
    ("name", "separator", "encoding", "slash"),
    [
        ("labels.csv", ";", "utf-8-sig", "\\"),
        ("labels.txt", "\t", "utf-16", "/"),
        ("LABELS.CSV", ",", "cp1252", "/"),
    ],
)
def test_a_labels_file_is_read_however_it_was_saved(name, separator, encoding, slash, tmp_path):
    paths = planted.write(tmp_path, 12)
    rows = [(f"{path.parent.name}{slash}{path.name}", f"Zoë {int(path.stem) // 4}") for path in paths]
    lines = map(separator.join, [("Path", "Patient ID"), *rows])
    (tmp_path / name).write_text("\r\n".join(lines), encoding=encoding)
    found = list_images(tmp_path)
    assert list(found.groups) == [f"Zoë {int(path.stem) // 4}" for path in found.sources]


def test_a_series_of_groups_is_matched_by_its_index(paths):
    lots = pd.Series({str(path): int(path.stem) // 4 for path in paths[:12]}).iloc[::-1]
    assert list(list_images(paths[:12], groups=lots).groups) == [number // 4 for number in range(12)]


def test_groups_can_be_a_function_of_the_path(explain):
    def lot(path):
        return int(path.stem) // 4

    assert all(len(own) == 1 for own in sides(explain(groups=lot), lot))


def test_copies_stay_together_even_resized_or_encoded_again(tmp_path, explain):
    for path in planted.write(tmp_path, 24):
        shutil.copy(path, path.with_suffix(".copy.png"))
        Image.open(path).save(path.with_suffix(".jpg"), quality=92)
        Image.open(path).resize((128, 128), Image.Resampling.BICUBIC).save(path.with_suffix(".large.png"))
    found = sides(explain(images=tmp_path), lambda path: path.name[:4])
    assert len(found) == 24
    assert all(len(own) == 1 for own in found)


def test_many_pictures_of_one_uniform_product_are_not_taken_for_copies():
    noise = np.random.default_rng(0).integers(126, 130, (60, 32, 32), dtype=np.uint8)
    assert len(set(survey(list_images(list(noise))).families)) == 60


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_is_on_both_sides_and_the_share_is_near(seed):
    strata = ["rare"] * 2 + ["common"] * 198
    chosen = set_aside(np.arange(200), strata, np.ones(200, bool), 50, seed)
    assert chosen[:2].sum() == 1
    assert abs(chosen.sum() - 50) <= 1


def test_a_manifest_gives_paths_labels_and_groups(folder, paths, tmp_path):
    shutil.copytree(folder, tmp_path / "all")
    names = [f"all/{path.relative_to(folder)}" for path in paths[:3]]
    pd.DataFrame({"name": "x", "path": names, "label": ["01", "1", None], "site": list("aab")}).to_csv(
        tmp_path / "m.csv"
    )
    listing = list_images(tmp_path / "m.csv", groups="site")
    assert listing.sources == [tmp_path / name for name in names]
    assert (listing.labels, listing.groups) == (["01", "1", None], ["a", "a", "b"])
    with pytest.raises(ew.ElsewiseError, match="Did you mean 'site'"):
        list_images(tmp_path / "m.csv", groups="sites")


def test_train_and_test_folders_are_no_classes(tmp_path):
    planted.write(tmp_path / "train", 2)
    planted.write(tmp_path / "test", 2)
    assert list_images(tmp_path).labels == planted.CLASSES * 2


def test_an_image_folder_dataset_brings_its_transform(folder):
    vision = ew.ImageExplainer(planted.RedDetector(), ImageFolder(folder, planted.PREPROCESS))
    assert (vision.classes, vision.rules(evidence=False).accuracy) == (planted.CLASSES, 1)


def test_a_dataset_of_tensors_needs_no_preprocessing(paths):
    inputs = torch.stack([planted.PREPROCESS(Image.open(path)) for path in paths[:40]])
    dataset = torch.utils.data.TensorDataset(inputs, 1 - torch.arange(40) % 2)
    vision = ew.ImageExplainer(planted.RedDetector(), dataset, classes=planted.CLASSES)
    assert vision.rules().accuracy == 1
    assert vision.regions(inputs[0])["c1"][planted.red_pixels(Image.open(paths[0]))].mean() > 0.9


@pytest.mark.parametrize(("images", "message"), [("nowhere", "does not exist"), (".", "holds no images")])
def test_a_missing_or_empty_folder_is_named(tmp_path, explain, images, message):
    with pytest.raises(ew.ElsewiseError, match=message):
        explain(images=tmp_path / images)
