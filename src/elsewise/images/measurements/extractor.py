"""Images become rows of named measurements."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from elsewise.images.concepts.projection import Projection
from elsewise.images.data.geometry import View
from elsewise.images.measurements.concept_columns import ConceptColumns, Traits
from elsewise.images.measurements.contour_columns import ContourColumns
from elsewise.images.models.classifier import Activations, Classifier


@dataclass(frozen=True)
class Extractor:
    """A layer's maps in, named measurements out. It is fitted once and never changes."""

    projection: Projection
    measures: ConceptColumns | ContourColumns

    @property
    def contours(self) -> ContourColumns | None:
        return self.measures if isinstance(self.measures, ContourColumns) else None

    @property
    def traits(self) -> Mapping[str, Traits]:
        """Empty for the contour method, and for a save in format 1."""
        return self.measures.traits if isinstance(self.measures, ConceptColumns) else {}

    def table(self, classifier: Classifier, activations: Activations) -> pd.DataFrame:
        """One row for each image of a pass."""
        maps, measures = self.projection(activations.maps), self.measures
        if isinstance(measures, ContourColumns):
            columns = measures.columns(maps, self.projection.thresholds, [View()] * len(maps))
        else:
            # Finding a view takes many runs of the preprocessing, and only the user's own zones need it.
            views = [classifier.view(size) if measures.zones else View() for size in activations.sizes]
            columns = measures.columns(maps, self.projection, views)
        return pd.DataFrame(np.column_stack(list(columns.values())).astype(np.float32), columns=list(columns))
