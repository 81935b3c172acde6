"""What the command line adds to a model's own start, and how long each question takes through each interface.

`start` explains five of Adult's rows, beside a script that only loads the model and scores them.
`interfaces` times what-if, actions and the audit on 100 and 100,000 of HELOC's rows, drawn again and again.
Times are CPU seconds, the least of several runs for `start`.

Usage: python benchmarks/app/commands.py FOLDER_OF_TABLES start|interfaces
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import elsewise as ew

RUNS = 5
READ = "import pandas as pd; rows = pd.read_csv('queue.csv'); "
CODED = "rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude='number'), 'category')); "
SCRIPTS = {
    "model.joblib": "import joblib; print(joblib.load('model.joblib').predict_proba(rows))",
    "model.skops": "import skops.io as s; f = 'model.skops'; "
    "print(s.load(f, trusted=s.get_untrusted_types(file=f)).predict_proba(rows))",
    "model.txt": f"import lightgbm; {CODED}print(lightgbm.Booster(model_file='model.txt').predict(rows))",
    "own:model": "import own; print(own.model(rows))",
}
OWN = """\
import numpy as np
def model(rows):
    return 1 / (1 + np.exp(6 - rows["age"] / 20 - rows["hours-per-week"] / 20 - rows["capital-gain"] / 3000))
"""


def read(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return table.iloc[:, :-1], table.iloc[:, -1]


def trained(rows: pd.DataFrame, labels: pd.Series):
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (one_hot, list(rows.select_dtypes(exclude="number"))), remainder="passthrough"
    )
    return make_pipeline(columns, HistGradientBoostingClassifier(random_state=0)).fit(rows, labels)


def seconds(home: Path, *arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], cwd=home, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start(folder: Path, home: Path) -> pd.DataFrame:
    import lightgbm
    import skops.io

    rows, labels = read(folder / "adult.csv")
    rows, labels = rows[:5000], (labels[:5000] == ">50K").astype(int)
    model = trained(rows, labels)
    rows.to_csv(home / "history.csv", index=False)
    rows[model.predict(rows) == 0].head(5).to_csv(home / "queue.csv", index=False)
    joblib.dump(model, home / "model.joblib")
    skops.io.dump(model, home / "model.skops")
    coded = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    lightgbm.LGBMClassifier(verbose=-1).fit(coded, labels).booster_.save_model(home / "model.txt")
    (home / "own.py").write_text(OWN)
    figures = {}
    for name, script in SCRIPTS.items():
        command = f"-m elsewise explain queue.csv --model {name} --trust --reference history.csv --target 1"
        runs = [(seconds(home, "-c", READ + script), seconds(home, *command.split())) for _ in range(RUNS)]
        figures[name] = pd.DataFrame(runs, columns=["script", "elsewise"]).min()
    return pd.DataFrame(figures).T.eval("ratio = elsewise / script")


def interfaces(folder: Path, home: Path) -> pd.DataFrame:
    rows, labels = read(folder / "heloc.csv")
    model, figures = trained(rows[:5000], labels[:5000]), {}
    joblib.dump(model, home / "model.joblib")
    rows[:5000].to_csv(home / "history.csv", index=False)
    for count in (100, 100_000):
        queue = rows.assign(label=labels)[5000:].sample(
            count, replace=True, random_state=0, ignore_index=True
        )
        queue["group"] = queue.index % 2
        queue.to_csv(home / "queue.csv", index=False)
        reference = "--reference history.csv --target Good --out out.csv"
        for name, call, command in (
            (
                "what-if",
                lambda table, rows: table.what_if(rows, {"AverageMInFile": 90}, "Good"),
                f"explain queue.csv --set AverageMInFile=90 {reference}",
            ),
            (
                "what-if without reasons",
                lambda table, rows: table.what_if(rows, {"AverageMInFile": 90}, why=False),
                f"explain queue.csv --set AverageMInFile=90 --no-why {reference}",
            ),
            ("actions", lambda table, rows: table.actions(rows, "Good"), f"actions queue.csv {reference}"),
            (
                "audit",
                lambda table, rows: table.audit(rows, labels=rows.label, groups=rows.group, target="Good"),
                "audit queue.csv --label label --by group --target Good --out out.html",
            ),
        ):
            table, started = ew.TableExplainer(model, rows[:5000]), time.process_time()
            call(table, queue)
            figures[name, count] = {
                "Python": time.process_time() - started,
                "command": seconds(home, *f"-m elsewise {command} --model model.joblib --trust".split()),
            }
    return pd.DataFrame(figures).T.sort_index()


def main() -> None:
    measures = {"start": start, "interfaces": interfaces}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("measure", choices=measures)
    options = parser.parse_args()
    with TemporaryDirectory() as home:
        print(measures[options.measure](options.folder, Path(home)).round(2).to_string())


if __name__ == "__main__":
    main()
