"""Concepts on networks whose causes are known."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from torch import nn

import elsewise as ew
from elsewise.images.concepts.importance import ConceptTrials
from elsewise.images.concepts.projection import masks
from elsewise.images.models.layer_pairs import packed, unpacked

from .. import planted


def reading(model, **weights):
    """The model, with a head that weighs its maps for red, green and blue so."""
    model.head.weight.data[1, :3] = torch.tensor(
        [weights.get(name, 0.0) for name in ("red", "green", "blue")]
    )
    return model


def with_one_of(colours, count=160):
    """Pictures that take turns to have a mark of each colour, or none for None; and each one's colour."""
    random, chosen = np.random.default_rng(0), [colours[seed % len(colours)] for seed in range(count)]
    marks = [[(colour, *random.integers(2, 54, 2).tolist(), 7)] if colour else [] for colour in chosen]
    return [planted.scene(seed, own) for seed, own in enumerate(marks)], chosen


class Deeper(planted.RedDetector):
    """Its last layer has 4 x 4 cells, each of which sees the whole picture."""

    def __init__(self):
        super().__init__()
        self.last = nn.Conv2d(5, 5, 16, stride=2, padding=7, groups=5, bias=False)
        self.last.weight.data[:] = 1 / 64

    def forward(self, batch):
        return self.head(self.last(self.spread(self.colours(batch))).mean((2, 3)))


class Tokens(nn.Module):
    """Patches that hold colours, after a class token that holds their mean. The head reads only that."""

    def __init__(self):
        super().__init__()
        detector = reading(planted.RedDetector(), red=1500, blue=-1500)
        self.colours, self.head, self.norm = detector.colours, detector.head, TokenNorm()
        self.head.bias.data[:] = 0

    def forward(self, batch):
        patches = self.colours(batch).flatten(2).mT
        return self.head(self.norm(torch.cat([patches.mean(1, keepdim=True), patches], dim=1))[:, 0])


class TokenNorm(nn.Identity):
    pass


def test_two_causes_of_one_class_are_two_concepts_and_two_lines(explain):
    pictures, colours = with_one_of([planted.RED, None, planted.BLUE, None])
    vision = explain(reading(planted.RedDetector(), red=250, blue=250), pictures, classes=["good", "bad"])
    assert [concept.name for concept in vision.concepts] == ["bad pattern 1", "bad pattern 2"]
    shown = vision.measure(pictures).filter(like="_area") > 0
    assert {tuple(shown[column]) for column in shown} == {
        tuple(colour == cause for colour in colours) for cause in (planted.RED, planted.BLUE)
    }
    rules = vision.rules(evidence=False)
    assert ([rule.outcome for rule in rules], rules.fidelity) == (["bad", "bad", "good"], 1)


def test_each_class_is_recognised_by_its_own_evidence(explain):
    model = reading(planted.RedDetector(), red=250, blue=-250)
    model.head.bias.data[:] = 0
    vision = explain(model, with_one_of([planted.RED, planted.BLUE])[0], classes=["blue", "red"])
    assert {concept.name for concept in vision.concepts} == {"blue pattern", "red pattern"}
    for rule in vision.rules(evidence=False)[:-1]:
        assert str(rule.line[0]) == f'"{rule.outcome} pattern" is present'


def test_no_more_concepts_than_were_asked_for(explain):
    pictures = with_one_of([planted.RED, None, planted.BLUE, None])[0]
    assert (
        len(explain(reading(planted.RedDetector(), red=250, blue=250), pictures, n_concepts=1).concepts) == 1
    )


def test_a_small_cause_is_read_from_the_finer_layer_alone(explain, paths):
    vision = explain(Deeper(), paths)
    assert vision.layer.startswith("spread")
    picture = planted.scene(0, [(planted.RED, 5, 44, 7)])
    region = vision.regions(picture, sharp=False)["c1"]
    assert region[planted.red_pixels(picture)].all()
    assert region.mean() < 0.2


def test_a_named_pair_of_layers_is_read_and_saved(explain, paths, tmp_path):
    vision = explain(Deeper(), paths, layer="spread+last")
    vision.save(tmp_path)
    loaded = ew.load(tmp_path, model=Deeper())
    assert vision.layer == loaded.layer == "spread+last"
    assert loaded.measure(paths[:4]).equals(vision.measure(paths[:4]))
    assert loaded.rules(evidence=False).fidelity == 1


def test_a_class_token_that_knows_every_answer_leaves_the_regions_on_their_cause(explain, tmp_path):
    vision = explain(Tokens(), with_one_of([planted.RED, planted.BLUE], 80)[0], layer="norm+norm[0]")
    picture = planted.scene(0, [(planted.RED, 8, 40, 8)])
    [region] = [each for each in vision.regions(picture, sharp=False).values() if each.any()]
    assert region[44, 12]
    assert region.mean() < 0.05
    vision.save(tmp_path)
    assert ew.load(tmp_path, model=Tokens()).measure([picture]).equals(vision.measure([picture]))


def test_a_class_keeps_its_concepts_though_the_first_few_trials_show_nothing(explain, monkeypatch):
    effects = ConceptTrials.effects
    monkeypatch.setattr(ConceptTrials, "effects", lambda self: effects(self) * self._owners)
    model = reading(planted.RedDetector(), red=250, blue=-250)
    model.head.bias.data[:] = 0
    vision = explain(model, with_one_of([planted.RED, planted.BLUE], 80)[0], classes=["blue", "red"])
    assert {concept.name for concept in vision.concepts} == {"blue pattern", "red pattern"}


@pytest.mark.parametrize("blue", [-5, -60])
def test_a_class_that_needs_no_evidence_of_its_own_means_nothing_there(explain, blue):
    model = reading(planted.RedDetector(), red=250, blue=blue)
    vision = explain(model, with_one_of([planted.RED, planted.BLUE], 80)[0], classes=["good", "bad"])
    assert [concept.name for concept in vision.concepts] == ["bad pattern"]


def test_a_packed_pair_unpacks_to_its_layers():
    fine, coarse = torch.randn(2, 3, 8, 6), torch.randn(2, 5, 4, 3)
    for found, given in zip(unpacked(packed(fine, coarse), 5), (fine, coarse), strict=True):
        assert torch.equal(found, given.movedim(1, -1))


def test_a_concept_is_called_by_a_place_only_if_it_has_one(explain):
    pictures = [planted.scene(seed, [(planted.RED, 3, 52, 7)] * (seed % 2)) for seed in range(40)]
    assert (
        explain(images=pictures, classes=planted.CLASSES).concepts[0].name == "marked pattern (bottom left)"
    )


@pytest.mark.parametrize("refine", [True, False])
def test_every_measurement_is_zero_where_there_is_no_region(explain, paths, refine):
    vision = explain(refine=refine)
    table = vision.measure(paths[:20]).filter(regex="^c1_(?!minus)")
    assert (
        list(table.any(axis=1))
        == [vision.regions(path)["c1"].any() for path in paths[:20]]
        == [True, False] * 10
    )


def test_an_area_that_a_rule_may_state_is_the_area_that_is_drawn(explain):
    pictures = [planted.scene(seed, [(planted.RED, 4, 6, 24 + seed % 23)] * (seed % 2)) for seed in range(60)]
    vision = explain(images=pictures)
    [area] = [
        m for m in vision.state.extractor.measures.measurements(vision.concepts) if m.feature == "c1_area"
    ]
    assert not area.only_landmarks
    drawn = [vision.regions(picture)["c1"].mean() for picture in pictures[:8]]
    assert drawn == pytest.approx(vision.measure(pictures[:8])["c1_area"].tolist(), abs=0.015)


def test_comparisons_are_only_offered_on_request(explain):
    random = np.random.default_rng(0)
    sides = [random.choice(range(8, 28, 2), 2, replace=False).tolist() for _ in range(240)]
    pictures = [
        planted.scene(0, [(planted.RED, 2, 2, red), (planted.BLUE, 34, 34, blue)]) for red, blue in sides
    ]
    model = reading(planted.RedDetector(), red=50, blue=-50)
    model.head.bias.data[:] = 0
    vision = explain(model, pictures)
    assert "more of" not in str(vision.rules(evidence=False))
    pairs = [f"{one.id}_minus_{other.id}" for one, other in combinations(vision.concepts, 2)]
    offered = vision.state.extractor.measures.comparisons(vision.concepts)
    assert [each.feature for each in offered] == pairs != []
    table = vision.measure(pictures[:20])
    assert table["c1_minus_c2"].to_numpy() == pytest.approx(table["c1_amount"] - table["c2_amount"], abs=1e-5)


def test_only_the_strongest_concept_may_be_faint(vision):
    projection = vision.state.extractor.projection.keep([0, 0])
    maps = torch.zeros(3, 2, 8, 8)
    maps[:, :, 4, 4] = projection.thresholds * torch.tensor([[0.7, 0.6], [0.7, 1.2], [0.3, 0.2]])
    in_a_scene = replace(projection, lead_shares=torch.full((2,), 0.4))
    assert masks(in_a_scene, maps).any((2, 3)).tolist() == [[True, False], [False, True], [False, False]]
    assert masks(projection, maps).any((2, 3)).tolist() == [[False, False], [False, True], [False, False]]
