"""A saved explainer gives the same answers, and only with the same model."""

import shutil

import numpy as np
import pytest

import elsewise as ew
from elsewise.images.contours import Contours
from elsewise.images.data.preprocessing import Preprocess

from . import planted


def own(image):
    return planted.PREPROCESS(image)


@pytest.mark.parametrize("options", [{"zones": {"rim": (0, 0, 1, 0.2)}}, {"method": Contours(95, (3, 3))}])
def test_a_loaded_explainer_gives_the_same_answers(explain, paths, tmp_path, options):
    vision = explain(preprocess=own, **options)
    vision.rename({vision.concepts[0].id: "red mark"})
    vision.save(tmp_path)
    loaded = ew.load(tmp_path, model=planted.RedDetector(), preprocess=own)
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".safetensors"}
    assert loaded.concepts == vision.concepts
    assert loaded.measure(paths[50:60]).equals(vision.measure(paths[50:60]))
    assert loaded.rules().to_json() == vision.rules().to_json()
    np.testing.assert_equal(loaded.regions(paths[0]), vision.regions(paths[0]))


def test_other_weights_or_other_preprocessing_are_refused(vision, tmp_path):
    vision.save(tmp_path)
    other = planted.RedDetector()
    other.head.bias.data += 1e-3
    for given, message in [
        ({}, "as model="),
        ({"model": other}, "weights differ"),
        ({"model": planted.RedDetector(), "preprocess": Preprocess(64)}, "preprocess differs"),
    ]:
        with pytest.raises(ew.ElsewiseError, match=message):
            ew.load(tmp_path, **given)


def test_rules_outlive_the_pictures(explain, tmp_path):
    explain(images=planted.write(tmp_path / "pictures", 40)).save(tmp_path / "saved")
    shutil.rmtree(tmp_path / "pictures")
    rules = ew.load(tmp_path / "saved", model=planted.RedDetector()).rules()
    assert rules.fidelity == 1
    assert "no pictures or tests of concepts" in rules.notes[-1]
