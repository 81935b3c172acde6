"""Images become rows of named measurements."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from elsewise.images.concepts.projection import Projection
from elsewise.images.data.geometry import View
from elsewise.images.measurements.concept_columns import ConceptColumns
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

    def table(self, classifier: Classifier, activations: Activations) -> pd.DataFrame:
        """One row for each image of a pass."""
        # Finding a view takes many runs of the preprocessing, and only the user's own zones need it.
        zoned = isinstance(self.measures, ConceptColumns) and self.measures.zones
        views = [classifier.view(size) if zoned else View() for size in activations.sizes]
        columns = self.measures.columns(self.projection(activations.maps), self.projection.thresholds, views)
        return pd.DataFrame(np.column_stack(list(columns.values())).astype(np.float32), columns=list(columns))
