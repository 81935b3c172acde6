"""The contour method, against shapes whose measurements are known."""

import numpy as np
import pytest
import torch
from scipy.ndimage import rotate

from elsewise.images.contours import Contours
from elsewise.images.measurements.contour_columns import ContourColumns
from elsewise.images.measurements.fourier import powers

from .. import planted


def measured(heat, floor=0.0, **options):
    maps, floors = torch.tensor(heat, dtype=torch.float32)[None, None], torch.tensor([floor])
    measures = ContourColumns(ids=["106"], options=Contours(**options), size=heat.shape)
    columns = measures.with_names_from(maps, floors).columns(maps, floors, ())
    return {name: values[0] for name, values in columns.items()}


def two_boxes():
    heat = np.zeros((128, 128))
    heat[100:111, 40:81] = heat[10:15, 10:15] = 1
    return heat


def test_split_contours_are_named_by_cells_map_and_rank():
    assert measured(two_boxes()) == pytest.approx(
        {
            "G3_G4_106_0_area": 40 * 10,
            "G3_G4_106_0_perimeter": 2 * (40 + 10),
            "G3_G4_106_0_aspect_ratio": 41 / 11,
            "G1_106_1_area": 16,
            "G1_106_1_perimeter": 16,
            "G1_106_1_aspect_ratio": 1,
        }
    )


def test_a_name_counts_boxes_that_lie_in_fewer_of_its_cells():
    maps, floors = torch.tensor(two_boxes(), dtype=torch.float32)[None, None], torch.zeros(1)
    names = ["G1_G2_G3_G4_106_0", "G3_106_0", "G1_G3_106_1", "G2_G4_106_1"]
    measures = ContourColumns(ids=["106"], options=Contours(), size=(128, 128), names=names)
    columns = measures.columns(maps, floors, ())
    assert [columns[f"{name}_area"][0] for name in names] == [400, 0, 16, 0]


def test_the_grid_has_any_size():
    assert "G10_G11_106_0_area" in measured(two_boxes(), grid=(3, 4))


def test_the_percentile_is_per_image_and_the_floor_silences_a_faint_map():
    ramp = np.tile(np.arange(100.0), (100, 1))
    assert measured(ramp, percentile=80)["G2_G4_106_0_aspect_ratio"] == 0.2
    assert measured(ramp, floor=100) == {}


@pytest.mark.parametrize("angle", [30, 45, 90, 160])
def test_fourier_power_ignores_turning_and_moving_but_not_shape(angle):
    down, across = np.indices((32, 32)) - 15.5
    bar, disc = np.exp(-((across / 7) ** 2) - (down / 2) ** 2), np.exp(-(across**2 + down**2) / 14)
    moved = np.roll(rotate(bar, angle, reshape=False), 2, axis=1)
    assert powers(moved) == pytest.approx(powers(bar), rel=0.02)
    assert powers(disc) != pytest.approx(powers(bar), rel=0.1)


def test_rules_are_fitted_to_the_labels_and_worded_both_ways(explain, paths):
    vision = explain(images=paths, method=Contours(grid=(1, 1)), fourier=True)
    rules = vision.rules()
    assert vision.concepts[0].name == "map 0"
    assert (rules.accuracy, rules.fidelity) == (1, 1)
    assert "true labels" in rules.notes[0]
    assert str(rules[0]).startswith("IF G1_0_0_area > ")
    assert str(rules.condensed()[0]) == 'IF the area of "map 0" in G1 is large THEN marked'
    assert "0_0_power_fine" in vision.measure(paths[:1])


def test_all_zero_maps_are_dropped(explain):
    assert sorted(concept.id for concept in explain(method="contours").concepts) == ["0", "2", "3", "4"]


def test_the_figure_shows_boxes_and_the_labelled_grid(explain, paths):
    vision = explain(images=paths, method="contours")
    picture = planted.scene(0, [(planted.RED, 20, 90, 14)], size=(128, 128))
    seen = vision.inspect(picture, vision.rules(evidence=False))
    [(name, (left, top, right, bottom))] = next(each for each in seen.regions if each.id == "0").boxes
    assert name == "G3_0_0"
    assert left < 20 < 34 < right and top < 90 < 104 < bottom
    assert {text.get_text() for axes in seen.figure().axes for text in axes.texts} >= {
        name,
        "G1",
        "G2",
        "G3",
        "G4",
    }
