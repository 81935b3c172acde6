"""The audit on networks whose faults are known."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

import elsewise as ew
from elsewise.images.audit import cues
from elsewise.images.audit.recurrence import split
from elsewise.images.audit.run import with_shortcuts
from elsewise.images.data.pixels import Pixels

from .. import planted

COUNT = 120


@pytest.fixture(autouse=True, scope="module")
def quick_concepts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("elsewise.images.concepts.class_maps._STEPS", 30)
        yield


def part(number, stained):
    """A stain is red, and never twice the same."""
    random, picture = np.random.default_rng(number), planted.scene(number)
    corners = random.integers(20, 38, 2) + random.integers(0, 16, (5, 2))
    if stained:
        ImageDraw.Draw(picture).line([*map(tuple, corners.tolist())], planted.RED, 3)
    return picture


def tagged(picture, place=(3, 50)):
    picture.paste(planted.BLUE, (*place, place[0] + 10, place[1] + 10))
    picture.paste("white", (place[0] + 2, place[1] + 2, place[0] + 5, place[1] + 8))
    return picture


def bordered(picture):
    ImageDraw.Draw(picture).rectangle((0, 0, 63, 63), outline=planted.BLUE, width=2)
    return picture


def detector(**weights):
    model = planted.RedDetector()
    for name, weight in weights.items():
        model.head.weight.data[1, ["red", "green", "blue", "light", "dark"].index(name)] = weight
    return model


def written(folder, change=None, chosen=lambda number: number % 4 == 0, count=COUNT):
    """Even numbers are stained. Gives all the paths, and the names of the changed ones."""
    paths = [folder / planted.CLASSES[1 - number % 2] / f"{number:03}.png" for number in range(count)]
    for number, path in enumerate(paths):
        picture = part(number, number % 2 == 0)
        path.parent.mkdir(exist_ok=True)
        (change(picture) if change and chosen(number) else picture).save(path)
    return paths, {str(path) for number, path in enumerate(paths) if chosen(number)}


def explainer(model, images, **options):
    return ew.ImageExplainer(model, images, preprocess=planted.PREPROCESS, classes=planted.CLASSES, **options)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    paths = written(tmp_path_factory.mktemp("parts"))[0]
    return explainer(detector(), paths), paths


@pytest.fixture(scope="module")
def cheating(sound):
    return explainer(detector(blue=250), sound[1])


def anywhere():
    random = np.random.default_rng(0)
    return lambda picture: tagged(picture, (int(random.integers(2, 52)), int(random.choice([3, 52]))))


@pytest.mark.parametrize(
    ("change", "name"),
    [(tagged, "A mark at the bottom left"), (anywhere(), "A mark"), (bordered, "A border")],
)
def test_a_mark_that_the_model_reads_is_found_with_its_files(cheating, tmp_path, change, name):
    carriers = written(tmp_path, change)[1]
    [finding] = cheating.audit(tmp_path).findings
    assert (finding.kind, set(finding.cases)) == ("shortcut", carriers)
    assert finding.text.startswith(f'{name} is on 50% of "marked" and 0% of "clean".')
    assert finding.size.value == 1
    assert len([each for each in finding.examples if each.picture]) == 6


def test_a_mark_that_the_model_ignores_is_told_but_is_no_finding(sound, tmp_path):
    written(tmp_path, tagged)
    audit = sound[0].audit(tmp_path)
    assert audit.findings == []
    assert "it turns none" in audit.checks[0].text


def test_a_sound_model_gets_no_finding(sound):
    audit = sound[0].audit()
    assert audit.findings == []
    assert [check.kind for check in audit.checks if check.was_made] == ["shortcut", "errors", "labels"]
    assert audit.confusion.counts == ((60, 0), (0, 60))


def test_the_mark_that_a_class_is_about_is_no_shortcut(vision, rules):
    assert rules.shortcuts == ()
    assert "what that class is about" in vision.audit().checks[0].text


def test_the_rules_lead_with_a_shortcut_and_a_save_finds_it_too(tmp_path):
    carriers = written(tmp_path, tagged)[1]
    vision = explainer(detector(blue=250), tmp_path)
    assert str(vision.rules()).startswith("Shortcut: A mark at the bottom left")
    assert vision.rules(evidence=False).shortcuts == ()
    vision.save(tmp_path / ".saved")
    audit = ew.load(tmp_path / ".saved", model=vision.model).audit()
    assert set(json.loads(audit.to_json())["findings"][0]["cases"]) == carriers
    assert audit.to_html().count("data:image/jpeg") == 6


def test_marks_are_listed_beyond_the_images_that_were_searched(cheating, tmp_path, monkeypatch):
    monkeypatch.setattr("elsewise.images.audit.shortcuts._SEARCHED", 80)
    carriers = written(tmp_path, tagged)[1]
    assert set(cheating.audit(tmp_path).findings[0].cases) == carriers


def darker(picture):
    return ImageEnhance.Brightness(picture).enhance(0.5)


@pytest.mark.parametrize("reads_it", [True, False])
def test_a_darker_class_is_a_shortcut_only_if_the_model_reads_that(sound, tmp_path, reads_it):
    paths, carriers = written(tmp_path, darker, lambda number: number % 2 == 0 and number % 10 > 0)
    audit = explainer(detector(red=600, dark=15), paths).audit() if reads_it else sound[0].audit(paths)
    found = [finding for finding in audit.findings if finding.kind == "shortcut"]
    assert [finding.text.split(":")[0] for finding in found] == [
        "The brightness gives the class away"
    ] * reads_it
    assert all(len(set(finding.cases) ^ carriers) <= 3 for finding in found)


@pytest.mark.parametrize(("box", "outside"), [((0.25, 0.25, 0.9, 0.9), 0), ((0, 0, 1, 0.15), 1)])
def test_the_share_outside_zones_and_masks(sound, tmp_path, box, outside):
    mask = Image.new("L", (128, 128))
    mask.paste(255, tuple(round(128 * side) for side in box))
    for path in sound[1][::2]:
        mask.save(tmp_path / f"{path.stem}_mask.png")
    zoned = explainer(detector(), sound[1][:60], zones={"face": box})
    assert with_shortcuts(zoned.rules(evidence=False), zoned.state).shortcuts == ()
    for audit, noun in (zoned.audit(), "zones"), (sound[0].audit(masks=tmp_path), "masks"):
        assert f"{outside:.0%} of the decision rests outside the {noun}" in " ".join(str(audit).split())
        assert [finding.size.value for finding in audit.findings] == pytest.approx([1] * outside)


def test_a_weak_group_and_a_second_model(sound):
    vision, paths = sound
    sites = ["north" if number % 8 < 2 else "south" for number in range(COUNT)]
    labels = [planted.CLASSES[(number % 2 == 0) != (site == "north")] for number, site in enumerate(sites)]
    audit = vision.audit(labels=labels, groups=sites, against=detector(red=0))
    found = {finding.kind: finding for finding in audit.findings}
    assert found["errors"].text.startswith("Where the group is")
    assert set(found["errors"].cases) == {
        str(p) for p, site in zip(paths, sites, strict=True) if site == "north"
    }
    assert set(found["difference"].cases) == set(map(str, paths[::2]))
    assert vision.audit(against=vision).findings == []


def test_a_second_explainer_may_have_its_classes_in_another_order(sound):
    swapped = planted.Finished(lambda logits: torch.flip(logits, [1]))
    other = ew.ImageExplainer(
        swapped, sound[1][:40], preprocess=planted.PREPROCESS, classes=planted.CLASSES[::-1]
    )
    assert "otherwise on 0.0%" in sound[0].audit(against=other).checks[-1].text


def test_a_copy_with_another_label_is_found_and_a_tiny_defect_is_no_copy(sound, tmp_path):
    paths = written(tmp_path, count=60)[0]
    Image.open(paths[1]).save(copy := tmp_path / "marked/copy.jpg", quality=90)
    planted.scene(3, [("white", 30, 30, 2)]).save(tmp_path / "marked/speck.png")
    (tmp_path / "clean/broken.png").write_bytes(b"no picture")
    with pytest.warns(UserWarning, match="Skipped 1"):
        audit = sound[0].audit(tmp_path, labels=lambda path: path.parent.name)
    assert [set(finding.cases) for finding in audit.findings] == [{str(paths[1]), str(copy)}]
    assert "1 more could not be read" in audit.setting["Data"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["ok"] * COUNT}, "the model's classes are"),
        ({"labels": ["clean"]}, "labels"),
        ({"masks": "nowhere"}, "is no folder"),
        ({"masks": [None]}, "1 entries for 120 images"),
        ({"masks": lambda path: np.ones((4, 4, 4))}, "cannot be read"),
        ({"groups": "site"}, "no manifest"),
    ],
)
def test_bad_input_is_named(sound, options, message):
    with pytest.raises(ew.ElsewiseError, match=message):
        sound[0].audit(**options)


def test_compression_is_told_from_a_picture_with_little_detail(tmp_path):
    def seamlessness(blur, quality):
        noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8))
        noise.filter(ImageFilter.GaussianBlur(blur)).save(file := tmp_path / "a.jpg", quality=quality)
        return cues.measure(np.zeros((8, 8, 3), np.float32), file, Pixels(Image.open(file)))[-1, 0]

    assert seamlessness(1.5, 90) == pytest.approx(seamlessness(0, 90), abs=0.15)
    assert seamlessness(1.5, 10) < seamlessness(1.5, 90) - 0.5


def test_a_gap_is_told_from_a_tail():
    random = np.random.default_rng(0)
    usual = random.normal(0, 0.15, 300)
    level, gap = split(np.append(usual, random.normal(0.9, 0.03, 12)))
    assert usual.max() < level < 0.8
    assert gap > 0.3 > split(usual)[1]
