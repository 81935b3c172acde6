"""One job over many items, here or on joblib's workers."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from elsewise.errors import ElsewiseError

_Made = TypeVar("_Made")

# In a worker: the latest shared value, under its parcel's name.
_opened: dict[str, Any] = {}


def mapped(
    job: Callable[..., _Made],
    shared: Any,
    items: list[tuple[Any, ...]],
    n_jobs: int,
    *,
    threads: bool = False,
) -> Iterator[_Made]:
    """`job(shared, *item)` for each item, in order. Use `threads` for a `shared` that cannot be pickled."""
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ElsewiseError(f"n_jobs={n_jobs!r} must be a number of workers, or -1 for all cores.")
    if len(items) < 2 or effective_n_jobs(n_jobs) == 1:
        return (job(shared, *item) for item in items)
    if threads:
        return _run((delayed(job)(shared, *item) for item in items), n_jobs, "threads")
    # As an array, joblib writes the parcel to shared memory once, instead of sending it with every item.
    name, parcel = uuid.uuid4().hex, np.frombuffer(cloudpickle.dumps(shared), np.uint8)
    return _run((delayed(_with_parcel)(job, name, parcel, item) for item in items), n_jobs, "processes")


def _run(calls: Iterable[Any], n_jobs: int, prefer: str) -> Iterator[Any]:
    yield from Parallel(n_jobs, prefer=prefer, return_as="generator")(calls)


def _with_parcel(job: Callable[..., _Made], name: str, parcel: Any, item: tuple[Any, ...]) -> _Made:
    if name not in _opened:
        _opened.clear()
        _opened[name] = pickle.loads(parcel)
    return job(_opened[name], *item)
