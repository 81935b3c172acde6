"""How far answers on adult lie from the data, with the two capital columns frozen.

Usage: python benchmarks/counterfactuals/plausibility.py DATA [--rows 300]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MODELS, TABLES, load, remoteness

import elsewise as ew


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=300)
    options, distances = parser.parse_args(), {}
    for model in MODELS:
        case = load(options.data, "adult", model)
        if not distances:
            distances["real rows"] = remoteness(case.train, case.test.head(2000))
        table = ew.TableExplainer(case.model, case.train, policy=ew.Policy(freeze=TABLES["adult"][1]))
        result = table.explain(case.refused(options.rows), case.target)
        found = [explanation.status == "found" for explanation in result]
        distances[f"answers, {model}"] = remoteness(case.train, result.counterfactuals[found])
    limit = np.quantile(distances["real rows"], 0.95)
    figures = {
        name: {
            "mean": d.mean(),
            "median": np.median(d),
            "95th": np.quantile(d, 0.95),
            "beyond %": 100 * (d > limit).mean(),
        }
        for name, d in distances.items()
    }
    print(pd.DataFrame(figures).T.round(3).to_string())


if __name__ == "__main__":
    main()
