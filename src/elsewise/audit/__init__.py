"""Named measurements and a model's outputs become findings: what is wrong with the model.

Each `check_` function gives a `Check`, and an `Audit` holds those. Shortcuts need the model itself, so
each kind of data has its own check for them.
"""

from elsewise.audit.difference import check_difference
from elsewise.audit.label_noise import check_labels
from elsewise.audit.observations import ALPHA, Observations
from elsewise.audit.recourse import check_recourse
from elsewise.audit.weak_spots import check_errors

__all__ = ["ALPHA", "Observations", "check_difference", "check_errors", "check_labels", "check_recourse"]
