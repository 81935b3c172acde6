"""Invented rental listings, some of them scams, and a fraud model trained on them."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

_CITIES = ["Amsterdam", "Utrecht", "Rotterdam", "Eindhoven", "Groningen"]
_SIZES = {"room": 18, "studio": 30, "apartment": 62, "house": 105}
_SYSTEMS = ["Windows", "macOS", "Android", "iOS"]

POLICY = """\
freeze = ["city", "kind", "size"]
increase = ["hours_since_signup"]

[labels]
hours_since_signup = "time since sign-up"
description_length = "the description"
photos = "the number of photos"
system = "the poster's system"
phone_verified = "the phone number"
rent = "the rent"

[units]
rent = "{}% of the local rate"
size = "{} m²"
hours_since_signup = "{} hours"
description_length = "{} characters"

[terms]
phone_verified = [{ value = "yes", say = "verified" }, { value = "no", say = "unverified" }]

[wording]
subject = "Listing {name}"
"""


def make_listings(count: int, seed: int = 0) -> pd.DataFrame:
    """Listings with a `verdict`. No one sign gives a scam away, and honest landlords show each of them too.

    A scam tends to be a bargain, posted from a new account with little text. City and size play no part.
    """
    random = np.random.default_rng(seed)
    scam = random.random(count) < 0.16

    def sign(in_scams: float, in_others: float) -> np.ndarray:
        return random.random(count) < np.where(scam, in_scams, in_others)

    def around(median: np.ndarray | float, spread: float) -> np.ndarray:
        return median * random.lognormal(0, spread, count)

    city = random.choice(_CITIES, count, p=[0.3, 0.18, 0.22, 0.18, 0.12])
    kind = random.choice(list(_SIZES), count, p=[0.34, 0.24, 0.32, 0.1])
    size = around(np.array([_SIZES[each] for each in kind]), 0.2).round()
    bargain = around(np.where(sign(0.88, 0.06), 0.66, 1.02), 0.13)
    hours = around(np.where(sign(0.86, 0.12), 1.2, 260), 1.15)
    return pd.DataFrame(
        {
            "listing": 4000 + np.arange(count),
            "city": city,
            "kind": kind,
            "size": size.astype(int),
            "rent": (100 * bargain).round().astype(int),
            "hours_since_signup": hours.clip(0.1, 9000).round(1),
            "description_length": around(np.where(sign(0.7, 0.12), 90, 750), 0.55).astype(int),
            "photos": 1 + random.poisson(np.where(sign(0.55, 0.15), 2, 8)),
            "system": np.where(sign(0.3, 0.03), "unknown", random.choice(_SYSTEMS, count)),
            "phone_verified": np.where(sign(0.3, 0.8), "yes", "no"),
            "verdict": np.where(scam, "scam", "legit"),
        }
    )


def train_model(rows: pd.DataFrame, verdicts: pd.Series) -> Pipeline:
    """An ordinary scikit-learn pipeline, standing in for the user's own."""
    categories = list(rows.select_dtypes(exclude="number"))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((encoder, categories), remainder="passthrough")
    trees = HistGradientBoostingClassifier(max_iter=60, max_depth=4, l2_regularization=5, random_state=0)
    return make_pipeline(columns, trees).fit(rows, verdicts)
