"""From pictures with a planted cause to rules that name it, with evidence."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import elsewise as ew

from . import planted


def test_the_rules_speak_of_the_mark_and_of_nothing_else(vision, rules):
    assert [concept.name for concept in vision.concepts] == ["marked pattern"]
    assert [([str(each) for each in rule.line], rule.outcome) for rule in rules] == [
        (['"marked pattern" is present'], "marked"),
        ([], "clean"),
    ]
    assert (rules.fidelity, rules.accuracy) == (1, 1)


def test_rules_carry_over_to_new_pictures(vision, rules):
    pictures = [planted.random_scene(1000 + seed, marked=seed % 3 == 0) for seed in range(30)]
    expected = [planted.CLASSES[seed % 3 == 0] for seed in range(30)]
    assert list(rules.predict(vision.measure(pictures))) == list(vision.predict(pictures)) == expected


def test_one_image_may_be_a_path_a_picture_or_an_array(vision, paths):
    picture = Image.open(paths[0])
    for image in (paths[0], str(paths[0]), picture, np.array(picture), np.array([paths[0]])):
        assert list(vision.predict(image)) == ["marked"]


def test_threads_do_not_get_each_others_maps(vision, paths):
    with ThreadPoolExecutor(4) as pool:
        areas = [table["c1_area"].item() for table in pool.map(vision.measure, paths[:40])]
    assert areas == vision.measure(paths[:40])["c1_area"].tolist()


def test_measuring_again_gives_the_table_that_the_evidence_came_from(vision):
    table = vision.state.measured.table.iloc[vision.state.measured.parts.held_out]
    again = vision.measure(vision.held_out)
    assert list(again.index) == list(map(str, vision.held_out))
    assert np.allclose(again, table, atol=1e-4)
    assert list(vision.measure([])) == list(table)


def test_held_out_pictures_play_no_part_in_the_concepts(explain, paths):
    pictures = [Image.open(path) for path in paths[:40]]
    first = explain(images=pictures)
    for row in first.state.measured.parts.held_out:
        pictures[row] = planted.scene(500 + row, [(planted.GREEN, 5, 5, 40)])
    second = explain(images=pictures)
    assert torch.equal(*(each.state.extractor.projection.prototypes for each in (first, second)))
    assert first.concepts == second.concepts


def test_a_small_cause_looks_small(vision, paths):
    for path in paths[:12:2]:
        mark, region = planted.red_pixels(Image.open(path)), vision.regions(path)["c1"]
        assert region[mark].mean() > 0.9
        assert region.mean() <= 0.05 < vision.regions(path, sharp=False)["c1"].mean()


def test_a_large_cause_is_not_cut_into_fragments(vision):
    picture = planted.scene(0, [(planted.RED, 12, 14, 38)])
    assert vision.regions(picture)["c1"][planted.red_pixels(picture)].mean() > 0.9


def test_a_faint_cause_among_louder_spots_is_found_by_bands(vision):
    corners = [(left, top) for left in (14, 29, 44) for top in (14, 29, 44) if (left, top) != (29, 29)]
    picture = planted.scene(
        0, [(planted.BLUE, *corner, 6) for corner in corners] + [((170, 10, 10), 28, 28, 8)]
    )
    look = vision.look(picture)
    assert look.region("c1")[28:36, 28:36].mean() > 0.9
    assert look.region("c1").mean() <= 0.05


def test_a_region_is_empty_exactly_where_its_concept_is_absent(vision, paths):
    for path, (_, row) in zip(paths[:6], vision.measure(paths[:6]).iterrows(), strict=True):
        regions = vision.regions(path)
        assert {name: mask.any() for name, mask in regions.items()} == {
            c.id: row[f"{c.id}_area"] > 0 for c in vision.concepts
        }


def test_the_cause_ranks_above_a_perfect_companion(tmp_path, explain):
    paths = planted.write(tmp_path, 80, companion=True)
    vision = explain(images=paths)
    assert vision.rules(evidence=False).subjects == ("c1",)
    assert vision.regions(paths[0])["c1"][planted.red_pixels(Image.open(paths[0]))].mean() > 0.9


def test_without_evidence_nothing_is_hidden(explain):
    model, rows = planted.RedDetector(), []
    vision = explain(model)
    model.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    assert vision.rules(evidence=False).concepts[0].effect is None
    assert sum(rows) <= len(vision.held_out)


def test_a_rare_class_gets_its_rule_beside_the_baseline(explain):
    marked = [number % 100 == 0 for number in range(800)]
    pictures = [(planted.random_scene(seed, mark), planted.CLASSES[mark]) for seed, mark in enumerate(marked)]
    rules = explain(images=pictures).rules(evidence=False)
    assert rules.evidence.baseline.value == pytest.approx(0.99, abs=0.003)
    assert [(each.label, each.agreement.value) for each in rules.evidence.classes] == [
        ("clean", 1),
        ("marked", 1),
    ]


def test_memory_stays_flat_in_a_loop(vision, paths):
    """NumPy's memory is traced, and torch's is held by tensors, which are counted."""

    def after(rounds):
        for _ in range(rounds):
            vision.measure(paths[:40])
            vision.regions(paths[0])
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sum(
            type(each) is torch.Tensor for each in gc.get_objects()
        )

    tracemalloc.start()
    try:
        (early, tensors), (late, later_tensors) = after(2), after(6)
    finally:
        tracemalloc.stop()
    assert late - early < 100_000
    assert later_tensors == tensors


def test_only_a_bounded_sample_of_maps_is_kept_and_each_picture_runs_once(explain, paths, monkeypatch):
    monkeypatch.setattr("elsewise.images.fit._SAMPLE_IMAGES", 20)
    monkeypatch.setattr("elsewise.images.concepts.importance._TRIALS", 0)
    model, rows = planted.RedDetector(), []
    model.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    vision = explain(model, paths)
    assert 20 in rows
    assert len(paths) <= sum(rows) <= len(paths) + 12
    assert np.allclose(vision.state.measured.table, vision.measure(paths), atol=0.05)


@pytest.mark.parametrize(
    "mistake",
    [{"preprocess": lambda image: planted.PREPROCESS(image).flip(0)}, {"classes": planted.CLASSES[::-1]}],
)
def test_a_cnn_near_chance_is_announced_before_it_is_explained(explain, paths, mistake):
    with pytest.warns(UserWarning, match="chance.*preprocess="):
        vision = explain(images=paths, **mistake)
    assert "chance" in str(vision.rules(evidence=False)).partition("R1")[0]


class TopOnly(planted.RedDetector):
    def forward(self, batch):
        return self.head(self.spread(self.colours(batch))[:, :, :2].sum((2, 3)) / 48)


def test_a_place_is_stated_in_the_users_own_zone(explain):
    pictures = [planted.scene(seed, [(planted.RED, seed % 50, 4 + 48 * (seed % 2), 7)]) for seed in range(80)]
    vision = explain(TopOnly(), pictures, zones={"rim {a}": (0, 0, 1, 0.25)})
    rules = vision.rules(evidence=False)
    assert rules.fidelity == 1
    assert str(rules[0].conditions[0]) == '"1 pattern (rim {a})" is present'
    assert vision.measure(pictures[:2])["c1_in_rim {a}"].tolist() == [1, 0]


def test_shapes_are_measured(vision):
    def marked(*places):
        return planted.scene(0, [(planted.RED, left, top, 7) for left, top in places])

    wide, tall = marked(*((x, 28) for x in range(4, 56, 7))), marked(*((28, y) for y in range(4, 56, 7)))
    table = vision.measure([wide, tall, marked((4, 4), (52, 52)), marked()])
    assert table[["c1_wide", "c1_tall", "c1_scattered"]].to_numpy().tolist() == np.eye(4, 3).tolist()


def test_renaming_refits_nothing_and_earlier_rules_stay_true(explain, paths):
    vision = explain()
    earlier, table = vision.rules(evidence=False), vision.measure(paths[:6])
    vision.rename({"c1": "<b>red</b> {mark}"})
    later = vision.rules(evidence=False)
    assert '"<b>red</b> {mark}" is present' in str(later)
    assert "<b>red" not in later.to_html()
    assert vision.measure(paths[:6]).equals(table)
    assert list(earlier.predict(table)) == list(later.predict(table))
    with pytest.raises(ew.ElsewiseError, match="no concept 'c99'"):
        vision.rename({"c99": "x"})


def test_one_picture_shows_its_rule_and_region(vision, rules, paths):
    seen = vision.inspect(paths[0], rules)
    assert (seen.label, seen.rule.outcome, seen.agrees) == ("marked", "marked", True)
    assert np.array_equal(seen.regions[0].mask, vision.regions(paths[0])["c1"])
    assert "data:image/png" in seen.to_html()
    assert vision.favoured("c1") == "marked"


def test_a_disagreement_is_stated_plainly(vision, rules, paths):
    contrary = replace(rules, outcomes=rules.outcomes[::-1])
    assert 'disagrees: it says "clean"' in str(vision.inspect(paths[0], contrary))
