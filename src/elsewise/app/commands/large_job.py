"""`explain --out DIR/`: a part at a time, so that memory stays flat and a kill loses little."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import pyarrow as pa

from elsewise import progress
from elsewise.app.commands.queues import Explain, Images, Queue, Rows
from elsewise.app.commands.session import Explainer, own_modules
from elsewise.app.files.job_folder import JobFolder, Record
from elsewise.app.files.outputs import ColumnTypes, as_part, column_types
from elsewise.app.options import Setup
from elsewise.app.terminal import remark, remark_pace
from elsewise.errors import ElsewiseError
from elsewise.tables.explainer import TableExplainer
from elsewise.workers import mapped

_PROBED = 1000


def _part(shared: tuple[Explain, ColumnTypes], number: int, cases: Rows | Images) -> tuple[int, pa.Table]:
    """A worker sends back the table, which is far smaller than the explanations behind it."""
    explain, types = shared
    with progress.shown_by(None):
        return number, as_part(cases.table(cases.explained(explain)), types)


def explain_in_parts(
    explain: Explain, queue: Queue, folder: JobFolder, size: int, n_jobs: int
) -> Counter[str]:
    """Write the parts that the folder lacks. Gives the number of cases with each status, in all parts."""
    stamps, shared = _stamps(queue.files), (explain, column_types(queue.specimens()))
    sizes = [min(size, len(queue) - start) for start in range(0, len(queue), size)]
    lacking = [folder.lacking(number, rows) for number, rows in enumerate(sizes)]
    left, started = sum(map(len, lacking)), perf_counter()
    if left < len(queue):
        remark(f"{folder.path} already holds {len(queue) - left:,} of {len(queue):,} {queue.noun}s.")
    if left:
        every: Iterable[Rows | Images] = queue.parts(size)
        parts = ((n, part.take(lacking[n])) for n, part in enumerate(every) if lacking[n])
        with progress.step(f"Explaining {queue.noun}s", left) as advance:
            for number, made in mapped(_part, shared, parts, n_jobs):
                if _stamps(queue.files) != stamps:
                    raise ElsewiseError("The input changed during the job. Restore it, and run this again.")
                folder.write_part(number, sizes[number], lacking[number], made)
                advance(len(made))
        remark_pace(left, queue.noun, perf_counter() - started)
    return folder.complete(len(sizes))


def record_of(setup: Setup, explainer: Explainer, queue: Queue, options: Mapping[str, Any]) -> Record:
    """All that the answers depend on. Files count by what is in them, so they may be moved."""
    model = [setup.model.model, setup.model.weights, *(module.__file__ for module in own_modules(setup))]
    digests = {"input": _digest(queue.files), "model": _digest(model)}
    if isinstance(explainer, TableExplainer):
        policy = json.dumps(explainer.policy.to_dict(), default=str).encode()
        digests |= {"reference": _digest([setup.reference]), "policy": hashlib.sha256(policy).hexdigest()}
        scores = explainer.fitted.model.sample_outputs(explainer.fitted.model.outcome()).scores
    else:
        digests |= {
            "reference": _digest(explainer.state.measured.sources),
            "names": _digest([setup.concepts.names]),
        }
        scores = explainer.state.measured.probabilities
    settings = {**options, **asdict(setup.files), **asdict(setup.images), **asdict(setup.concepts)}
    settings |= {"names": None, "seed": setup.seed, "reference_sheet": setup.reference_sheet}
    settings |= {name: getattr(setup.model, name) for name in ("classes", "missing", "output")}
    return Record(
        digests=digests, options=json.loads(json.dumps(settings)), scores=scores.ravel()[:_PROBED].tolist()
    )


def _digest(paths: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for path in map(Path, filter(None, paths)):
        for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def _stamps(files: Iterable[Any]) -> list[tuple[int, int]]:
    return [
        (stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, filter(Path.is_file, map(Path, files)))
    ]
