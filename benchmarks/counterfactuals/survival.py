"""How many answers survive a retraining, and at what cost: elsewise beside a RobX-style baseline.

RobX is from Dutta et al., "Robust Counterfactual Explanations for Tree-Based Ensembles", 2022. It takes a
counterfactual, here elsewise's cheapest, and moves it toward nearby real rows of the wanted class until it is
stable: the mean of the score around it, less the standard deviation, reaches a bar.

Usage: python benchmarks/counterfactuals/survival.py DATA [--rows 40]
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MODELS, Case, Encoded, load, refitted

import elsewise as ew

TABLES = "german_credit", "heloc", "credit_default"
BARS, REFITS = (0.5, 0.6, 0.7), 2
SAMPLES, SPREAD, NEIGHBOURS, STEP, STEPS = 100, 0.1, 3, 0.1, 25
# The real rows among which stable neighbours are looked for.
POOL = 600


class RobX:
    """Numbers are scaled to their range. A category stays until half of the way is gone."""

    def __init__(self, case: Case) -> None:
        self.case, self.encoded = case, Encoded(case)
        self.noise = np.random.default_rng(0).normal(0, SPREAD, (SAMPLES, self.encoded.width))
        self.noise[:, len(self.encoded.numbers) :] = 0
        self.pool = self.encoded.of(case.train[case.meets(case.train)].head(POOL))
        self.pool_stability = self.stability(self.pool)

    def stability(self, points: np.ndarray) -> np.ndarray:
        around = (points[:, None] + self.noise).reshape(-1, points.shape[1])
        scores = self.encoded.probabilities(around)[:, self.case.wanted].reshape(len(points), -1)
        return scores.mean(axis=1) - scores.std(axis=1)

    def answers(self, rows: pd.DataFrame, starts: pd.DataFrame) -> dict[str, pd.DataFrame]:
        points = self.encoded.of(starts)
        return {
            f"RobX, bar {bar}": self.encoded.back(rows, np.array([self._moved(each, bar) for each in points]))
            for bar in BARS
        }

    def _moved(self, start: np.ndarray, bar: float) -> np.ndarray:
        # A forest's scores may never reach a high bar, and then the most stable rows set it.
        bar = min(bar, np.sort(self.pool_stability)[-NEIGHBOURS])
        stable = self.pool[self.pool_stability >= bar]
        if self.stability(start[None])[0] >= bar:
            return start
        nearest = stable[np.abs(stable - start).sum(axis=1).argsort()[:NEIGHBOURS]]
        for share in [*(1 - (1 - STEP) ** np.arange(1, STEPS)), 1]:
            moved = start + share * (nearest - start)
            moved[:, len(self.encoded.numbers) :] = moved[:, len(self.encoded.numbers) :].round()
            passed = moved[self.stability(moved) >= bar]
            if len(passed):
                return passed[np.abs(passed - start).sum(axis=1).argmin()]
        return nearest[0]


def compare(folder: Path, table: str, model: str, count: int) -> pd.DataFrame:
    case = load(folder, table, model)
    rows, explainer = case.refused(count), ew.TableExplainer(case.model, case.train)
    cheapest = explainer.explain(rows, case.target, objective="cost", why=False).counterfactuals
    answers = {
        "elsewise": explainer.explain(rows, case.target).counterfactuals,
        "elsewise, cost": cheapest,
        **RobX(case).answers(rows, cheapest),
    }
    refits = [replace(case, model=refitted(folder, table, model, seed)) for seed in range(REFITS)]
    figures = {}
    for name, new in answers.items():
        moves = case.differences(rows, new)
        figures[name] = {
            "holds": np.mean([refit.meets(new) for refit in refits]),
            "cost": moves.sum(axis=1).mean(),
            "changes": (moves > 1e-12).sum(axis=1).mean(),
        }
    return pd.DataFrame(figures).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=40)
    options = parser.parse_args()
    figures = pd.concat(
        {each: compare(options.data, *each, options.rows) for each in product(TABLES, MODELS)}
    )
    print(figures.round(2).to_string(), figures.groupby(level=2, sort=False).mean().round(2), sep="\n\n")


if __name__ == "__main__":
    main()
