"""Apply a rule set to one image, and gather the regions that its rule speaks of."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from elsewise.images.contours import ContourMeasures
from elsewise.images.looking import Look
from elsewise.results.conditions import Label
from elsewise.results.inspection import Box, Inspection, Region
from elsewise.results.rules import RuleSet


def inspect(
    look: Look,
    title: str,
    row: pd.DataFrame,
    rules: RuleSet,
    label: Label,
    probability: float,
    contours: ContourMeasures | None,
) -> Inspection:
    """`row` holds the image's measurements, and `label` is the CNN's answer."""
    rule = rules[int(rules.fired(row)[0])]
    subjects = dict.fromkeys(subject for condition in rule.conditions for subject in condition.subjects)
    regions = tuple(_region(look, subject, rules.names, contours) for subject in subjects)
    cells = _cells(look, *contours.options.grid) if contours else ()
    return Inspection(title, np.asarray(look.picture), label, probability, rule, regions, cells)


def _region(look: Look, concept: str, names: Mapping[str, str], contours: ContourMeasures | None) -> Region:
    _, height, width = look.input.shape
    boxes = []
    for rank, contour in enumerate(contours.contours(look.mask(concept)) if contours else ()):
        left, top, wide, high = contour.box
        shares = left / width, top / height, (left + wide) / width, (top + high) / height
        boxes.append((f"{contour.cells}_{concept}_{rank}", _in_pixels(look, shares)))
    return Region(
        concept, names.get(concept, concept), look.region(concept), look.heat(concept), tuple(boxes)
    )


def _cells(look: Look, rows: int, columns: int) -> tuple[tuple[str, Box], ...]:
    return tuple(
        (f"G{number}", _in_pixels(look, (x / columns, y / rows, (x + 1) / columns, (y + 1) / rows)))
        for number, (y, x) in enumerate(product(range(rows), range(columns)), start=1)
    )


def _in_pixels(look: Look, shares: Box) -> Box:
    across, down = look.view.in_file(np.array(shares[::2]), np.array(shares[1::2]))
    (left, right), (top, bottom) = np.sort(across) * look.picture.width, np.sort(down) * look.picture.height
    return float(left), float(top), float(right), float(bottom)
