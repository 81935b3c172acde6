import numpy as np

from elsewise.images.models.occlusion import hide

from .. import planted


def test_hiding_keeps_the_other_pixels_and_nothing_of_the_hidden_ones():
    plain, marked = planted.scene(0, size=(70, 45)), planted.scene(0, [(planted.RED, 9, 9, 20)], (70, 45))
    mask = planted.red_pixels(marked)
    result = hide(np.asarray(marked), mask)
    assert np.array_equal(result[~mask], np.asarray(marked)[~mask])
    assert np.array_equal(result, hide(np.asarray(plain), mask))
    assert 60 <= result[mask].min() <= result[mask].max() <= 200
