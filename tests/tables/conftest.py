import numpy as np
import pandas as pd
import pytest


def _applicants(count=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.integers(10, 101, count) * 1000,
            "debt": rng.integers(0, 400, count) / 10,
            "age": rng.integers(18, 71, count),
            "home": rng.choice(["rent", "own", "other"], count),
            "region": rng.choice(["north", "south", "east", "west"], count),
        }
    )


@pytest.fixture
def data():
    return _applicants()


@pytest.fixture
def score():
    """The chance of a loan. Age and region play no part."""

    def score(rows):
        merit = (rows["income"] - 70_000) / 10_000 - (rows["debt"] - 20) / 8 + 2 * (rows["home"] == "own")
        return 1 / (1 + np.exp(-np.asarray(merit, float) - 0.013))

    return score


@pytest.fixture
def labels(data, score):
    return pd.Series(np.where(score(data) > 0.5, "grant", "refuse"))


@pytest.fixture
def refused(data, score):
    return data[score(data) < 0.5].head(25)
