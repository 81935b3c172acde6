import json
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import label

import elsewise as ew
from elsewise.images.models.occlusion import hide

from .. import planted


@pytest.mark.parametrize(("size", "mark"), [((64, 64), (40, 10, 7)), ((700, 420), (100, 300, 60))])
def test_hiding_finds_the_planted_mark_and_touches_nothing_else(vision, size, mark):
    picture = planted.scene(1, [(planted.RED, *mark), (planted.BLUE, 3, 3, mark[2])], size)
    result = vision.explain([picture])
    case, after = result[0], result.counterfactuals[0]
    mask, red = np.asarray(case.mask), planted.red_pixels(picture)
    assert (case.status, case.outcome, case.answers[0].outcome) == ("found", "marked", "clean")
    assert after.size == size
    assert (np.asarray(after)[~mask] == np.asarray(picture)[~mask]).all()
    assert mask[red].all()
    assert mask.mean() == case.answers[0].cost < 0.06
    assert not case.answers[0].fragile
    assert list(vision.predict([after])) == ["clean"]
    assert vision.state.classifier.probabilities([after])[0, 1] == pytest.approx(
        case.answers[0].score, abs=1e-4
    )
    assert case.changes[0].feature == vision.concepts[0].id
    assert f'With "{vision.concepts[0].name}" (' in str(case)
    assert str(case).endswith('INSTEAD OF "marked".')


def test_hiding_cannot_add_what_is_missing(vision):
    picture = planted.scene(2)
    result = vision.explain([picture], passes=60)
    assert result[0].status == "not_found"
    assert result[0].needs[0] == vision.concepts[0].name
    assert f'would need more of "{vision.concepts[0].name}"' in str(result[0])
    assert np.array_equal(result.counterfactuals[0], picture)


@pytest.mark.parametrize("passes", [30, 100])
def test_the_forward_passes_are_counted_and_capped(vision, paths, passes):
    seen = []
    hook = vision.model.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
    try:
        case = vision.explain(paths[:1], passes=passes)[0]
    finally:
        hook.remove()
    assert case.model_rows == sum(seen) <= passes


def test_a_batch_with_a_target_and_an_unreadable_file(vision, paths, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    result = vision.explain([paths[0], paths[1], tmp_path / "broken.png"], target="clean", passes=80)
    assert [case.status for case in result] == ["found", "already", "error"]
    assert result[0] == vision.explain(paths[:1], target="clean", passes=80)[0]
    assert json.loads(result.to_json())["cases"][0]["text"] == str(result[0])
    assert result.to_html().count("<img") == 3
    assert result.summary().reasons[0].typical.endswith("of the image hidden")
    assert len(result.figures(0)["case"].axes[1].images) == 1


def test_a_threshold_is_honoured(vision, paths):
    result = vision.explain(paths[:1], threshold=0.02)
    assert vision.state.classifier.probabilities(result.counterfactuals)[0, 1] < 0.02


@pytest.mark.parametrize("options", [{"passes": 3}, {"passes": 100.5}, {"max_area": 20}, {"target": "cleen"}])
def test_bad_options_are_named(vision, paths, options):
    with pytest.raises(ew.ElsewiseError, match=str(next(iter(options.values())))):
        vision.explain(paths[:1], **options)


def test_three_causes_are_three_whole_regions(vision):
    picture = planted.scene(3, [(planted.RED, *place, 7) for place in ((4, 4), (50, 8), (28, 52))])
    case = vision.explain([picture])[0]
    assert np.asarray(case.mask)[planted.red_pixels(picture)].mean() > 0.9
    assert label(np.asarray(case.mask))[1] <= 3
    assert case.answers[0].cost < 0.3


def test_scattered_causes_are_never_answered_with_more_than_three_regions(vision):
    corners = [(planted.RED, left, top, 7) for left in (1, 56) for top in (1, 56)]
    assert vision.explain([planted.scene(3, corners)], max_area=0.2)[0].status == "not_found"


def test_a_mark_is_hidden_whole_where_a_part_would_flip(explain):
    vision = explain(planted.Finished(lambda logits: logits + torch.tensor([2.0, 0])))
    picture = planted.scene(4, [(planted.RED, 20, 30, 8)])
    assert np.asarray(vision.explain([picture])[0].mask)[planted.red_pixels(picture)].all()


def test_an_answer_without_room_is_fragile(vision, paths):
    """No picture is scored below 0.67%."""
    case = vision.explain(paths[:1], threshold=0.01)[0]
    assert case.answers[0].fragile
    assert "fragile" in str(case)


class Tripwire(planted.RedDetector):
    """Blue in column 30 counts as a mark."""

    def forward(self, batch):
        blue = (batch[:, 2, :, 30] - batch[:, 0, :, 30] > 0.5).any(1)
        return super().forward(batch) + blue[:, None] * torch.tensor([0, 20.0])


def test_an_answer_that_a_shift_undoes_is_fragile(explain):
    picture = planted.scene(5, [(planted.RED, 5, 5, 7)])
    picture.paste(planted.BLUE, (32, 0, 34, 64))
    result = (vision := explain(Tripwire())).explain([picture], max_area=0.1)
    shifted = Image.fromarray(np.roll(result.counterfactuals[0], -2, axis=1))
    assert list(vision.predict([result.counterfactuals[0], shifted])) == ["clean", "marked"]
    assert result[0].answers[0].score < 0.01
    assert result[0].answers[0].fragile


class GrainDetector(torch.nn.Module):
    """Takes a lack of grain, anywhere, for haze."""

    def __init__(self):
        super().__init__()
        self.grain = torch.nn.Conv2d(3, 4, 8, 8, bias=False)
        torch.nn.init.constant_(self.grain.weight, 1 / 192)

    def forward(self, batch):
        steps = (batch - batch.roll(1, 3)).abs()
        lead = 20 * (self.grain(steps).mean((1, 2, 3)) / 0.13 - 0.8)
        return torch.stack([lead, -lead], 1) / 2


def grainy(seed, grain):
    noise = np.random.default_rng(seed).uniform(-50, 50, (64, 64, 1))
    return Image.fromarray((np.asarray(planted.scene(seed)) + grain * noise).astype("u1"))


def test_a_flip_that_the_fill_causes_is_no_answer(explain):
    pictures = [grainy(seed, 0.2 if seed % 2 else 1) for seed in range(40)]
    vision = explain(GrainDetector(), pictures, classes=["clear", "hazy"])
    clear, half = grainy(50, 1), np.indices((64, 64))[0] < 30
    assert list(vision.predict([clear, Image.fromarray(hide(np.asarray(clear), half))])) == ["clear", "hazy"]
    case = vision.explain([clear])[0]
    assert (case.status, case.fill_flips) == ("not_found", True)
    assert "through the blur" in str(case)
    assert vision.explain([clear], swap=True)[0].answers[0].outcome == "hazy"


def test_a_swap_adds_what_is_missing(vision, folder):
    picture = planted.scene(2)
    result = vision.explain([picture], swap=True)
    case, after, mask = result[0], np.asarray(result.counterfactuals[0]), np.asarray(result[0].mask)
    assert (case.answers[0].outcome, case.answers[0].fragile) == ("marked", False)
    assert mask[planted.red_pixels(Image.open(folder / case.swapped_with))].mean() > 0.9
    assert (after[~mask] == np.asarray(picture)[~mask]).all()
    assert mask.mean() < 0.15
    assert case.changes[0].feature == vision.concepts[0].id
    assert f"taken from {case.swapped_with}, this is" in str(case)
    assert case.swapped_with in case.captions[1]


def test_without_its_images_an_explainer_hides_and_cannot_swap(explain, tmp_path):
    own = planted.write(tmp_path, 40)
    vision, picture = explain(images=own), planted.random_scene(100, marked=True)
    for path in own:
        path.unlink()
    assert np.asarray(vision.explain([picture])[0].mask)[planted.red_pixels(picture)].all()
    with pytest.raises(ew.ElsewiseError, match="none can be read"):
        vision.explain([picture], swap=True)


def test_the_picture_as_it_is_is_not_dimmed(vision, paths):
    shown = Image.open(BytesIO(vision.explain(paths[:1])[0].pictures[0]))
    assert np.median(shown) == pytest.approx(np.median(Image.open(paths[0])), abs=3)


@pytest.mark.parametrize("size", [(1, 1), (2000, 9)])
def test_a_picture_of_any_shape_is_searched(vision, paths, size):
    case = vision.explain([Image.open(paths[0]).resize(size, Image.Resampling.NEAREST)], passes=30)[0]
    assert case.status in ("found", "not_found")
    assert 1 < case.model_rows <= 30
