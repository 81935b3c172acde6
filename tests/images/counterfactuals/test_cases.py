import json

import numpy as np
import pytest
from PIL import Image

import elsewise as ew
from elsewise.images.models.occlusion import FILLS, hide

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
    assert mask[red].mean() > 0.3
    assert mask.mean() == case.answers[0].cost < 0.05
    filled = [Image.fromarray(hide(np.asarray(picture), mask, fill)) for fill in FILLS]
    assert list(vision.predict([after, *filled])) == ["clean"] * 3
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


@pytest.mark.parametrize("passes", [30, 120])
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
