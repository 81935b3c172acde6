"""How much of a queue three shared actions turn, judged by the model alone on rows that they never saw.

The actions are chosen on half of the refused test rows, and 500 at most. Up to 200 of the others judge them.

Usage: python benchmarks/counterfactuals/actions.py DATA
"""

import argparse
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MODELS, load
from soundness import SENSE, TABLES, refitted

import elsewise as ew


def measured(folder: Path, table: str, model: str, freeze: tuple[str, ...] = ()) -> dict[str, float]:
    case = load(folder, table, model)
    refused = case.refused(1000)
    known, unseen = refused[::2], refused[1::2].head(200)
    explainer = ew.TableExplainer(case.model, case.train, threshold=case.threshold)
    started = time.process_time()
    actions = explainer.actions(known, case.target, freeze=freeze)
    seconds = time.process_time() - started
    own = explainer.explain(unseen, case.target, why=False, freeze=freeze).to_frame()
    answered, after = (own["status"] == "found").to_numpy(), [action.apply(unseen) for action in actions]
    turned = np.array([case.meets(rows) for rows in after])
    again = replace(case, model=refitted(folder, table, model, 0))
    costs = np.where(turned, [case.differences(unseen, rows).sum(axis=1) for rows in after], np.inf).min(
        axis=0
    )
    ways = [
        SENSE.get(table, {}).get(step.feature, 0) * {"at_least": 1, "at_most": -1}.get(step.kind, 0)
        for action in actions
        for step in action.steps
    ]
    return {
        "stated": actions.held_out.value,
        "turned": turned.any(axis=0)[answered].mean(),
        "and after a refit": (turned & [again.meets(rows) for rows in after]).any(axis=0)[answered].mean(),
        "steps in an action": len(ways) / len(actions),
        "steps against sense": ways.count(-1),
        "cost against own advice": costs[turned.any(axis=0)].mean() / own["cost"].mean(),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    figures = {(table, model): measured(folder, table, model) for table, model in product(TABLES, MODELS)}
    for model in MODELS:
        figures["heloc, score frozen", model] = measured(folder, "heloc", model, ("ExternalRiskEstimate",))
    frame = pd.DataFrame(figures).T
    print(frame.round(2).to_string(), frame.groupby(level=0).mean().round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
