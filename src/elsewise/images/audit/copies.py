"""Images that are copies of one another."""

import cv2
import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.images.audit.cases import Cases
from elsewise.images.data.duplicates import find_families

_SIDE, _SMOOTHING, _MOST_SHIFT = 128, 1.2, 14
"""In grey levels, how far encoding again or resizing moves any pixel of a smoothed picture."""


def copy_numbers(cases: Cases, thumbnails: Ints) -> Ints:
    """A number for each image, which it shares with its copies.

    A thumbnail does not show the small defect that earns a look-alike its other label. So sets with several
    labels are compared again, up close.
    """
    numbers = find_families([(str(row),) for row in range(len(cases))], thumbnails)
    labels = pd.Series(cases.labels).where(cases.labels >= 0)
    doubtful = labels.groupby(numbers).transform("nunique").to_numpy() > 1
    for rows in [np.flatnonzero(numbers == number) for number in np.unique(numbers[doubtful])]:
        pictures = np.array([_smoothed(cases, row) for row in rows.tolist()])
        firsts = [(np.abs(pictures - each).max((1, 2)) <= _MOST_SHIFT).argmax() for each in pictures]
        numbers[rows] = len(numbers) + rows[firsts]
    return numbers


def _smoothed(cases: Cases, row: int) -> Floats:
    picture = cases.state.classifier.pipeline.glance(cases.state.measured.sources[row]).picture
    grey = np.asarray(picture.convert("L").resize((_SIDE, _SIDE)), np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), _SMOOTHING), np.float32)
