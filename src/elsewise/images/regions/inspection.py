"""Apply a rule set to one image, and gather the regions that its rule speaks of."""

from itertools import product

import numpy as np

from elsewise.images.data.sources import Source, name_of
from elsewise.images.measurements.contour_columns import ContourColumns
from elsewise.images.regions.close_up import CloseUp
from elsewise.images.state import FittedState
from elsewise.results.inspection import Box, Inspection, Region
from elsewise.results.rules import RuleSet


def inspect(state: FittedState, source: Source, rules: RuleSet) -> Inspection:
    """The rule that an image fires, beside the CNN's own answer."""
    look, classifier, extractor = CloseUp(state, source), state.classifier, state.extractor
    decision = int(classifier.outcome.decide(look.activations.probabilities)[0])
    rule = rules[int(rules.fired(extractor.table(classifier, look.activations))[0])]
    # The last line of a list has no conditions, so it shows what the other lines ask for.
    asked = rule.line or [condition for each in rules for condition in each.line]
    subjects = dict.fromkeys(subject for condition in asked for subject in condition.subjects)
    return Inspection(
        title=name_of(source, short=True),
        pixels=np.asarray(look.picture),
        label=classifier.outcome.label(decision),
        probability=float(look.probabilities[decision]),
        rule=rule,
        regions=tuple(
            _region(look, subject, rules.names.get(subject, subject), extractor.contours)
            for subject in subjects
        ),
        cells=_cells(look, *extractor.contours.options.grid) if extractor.contours else (),
    )


def _region(look: CloseUp, concept: str, name: str, contours: ContourColumns | None) -> Region:
    height, width = look.mask(concept).shape
    boxes = []
    for rank, contour in enumerate(contours.contours(look.mask(concept)) if contours else ()):
        left, top, wide, high = contour.box
        shares = left / width, top / height, (left + wide) / width, (top + high) / height
        boxes.append((f"{contour.cells}_{concept}_{rank}", _in_pixels(look, shares)))
    return Region(concept, name, look.region(concept), look.heat(concept), tuple(boxes))


def _cells(look: CloseUp, rows: int, columns: int) -> tuple[tuple[str, Box], ...]:
    return tuple(
        (f"G{number}", _in_pixels(look, (x / columns, y / rows, (x + 1) / columns, (y + 1) / rows)))
        for number, (y, x) in enumerate(product(range(rows), range(columns)), start=1)
    )


def _in_pixels(look: CloseUp, shares: Box) -> Box:
    across, down = look.view.in_file(np.array(shares[::2]), np.array(shares[1::2]))
    (left, right), (top, bottom) = np.sort(across) * look.picture.width, np.sort(down) * look.picture.height
    return float(left), float(top), float(right), float(bottom)
