"""What a few forward passes settle before the search: whether a mark decides, and how to hide."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from elsewise.arrays import Bools, Floats
from elsewise.images.counterfactuals.canvas import Canvas
from elsewise.images.counterfactuals.scoring import Scorer
from elsewise.images.data.pixels import Pixels

_MARK_SHARE = 0.6
"""Of the allowed area. The rest is for the mark's rim."""
_TRIED_SHARES = 0.5, 0.9
"""Of the allowed area. Both fills are tried on so much of the evidence."""
_LEAST_GAIN = 0.3
"""In rooms. By the cut-off, any change goes half of the way."""


def decisive_mark(
    marks: Sequence[Bools], scorer: Scorer, canvas: Canvas, donor: Pixels | None, max_area: float
) -> Bools | None:
    """The clearest mark that alone takes the network half of the way. No cheaper flip may leave it out."""
    marks = [mark for mark in marks if mark.mean() <= _MARK_SHARE * max_area]
    gains = scorer.leads([canvas.filled(canvas.fitted(mark), donor) for mark in marks]) - scorer.start
    needed = max(-scorer.start / 2, _LEAST_GAIN)
    return next((mark for mark, gain in zip(marks, gains, strict=True) if gain >= needed), None)


def with_fairer_fill(canvas: Canvas, evidence: Floats, scorer: Scorer, max_area: float) -> Canvas:
    """A blank patch may itself speak for the present class. A blur then takes the evidence away better."""
    masks = [canvas.fitted(evidence > np.quantile(evidence, 1 - share * max_area)) for share in _TRIED_SHARES]
    canvases = canvas, replace(canvas, blurs=True)
    leads = scorer.leads([each.filled(mask) for each in canvases for mask in masks])
    plain, blurred = leads.reshape(2, -1).mean(axis=1)
    return canvases[int(blurred > plain + _LEAST_GAIN)]
