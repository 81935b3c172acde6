"""One job over many items: here, on joblib's workers, or on a Dask cluster."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, TypeVar

from elsewise.errors import Argument, ElsewiseError
from elsewise.workers.parcel import pack, with_parcel

_Made = TypeVar("_Made")

_SECONDS_BETWEEN_LOOKS = 0.5

# Unlike joblib's setting, this leaves alone what a scikit-learn model does with joblib inside.
dask_client: ContextVar[Any] = ContextVar("dask_client", default=None)


def mapped(
    job: Callable[..., _Made],
    shared: Any,
    items: Iterable[tuple[Any, ...]],
    n_jobs: int,
    *,
    threads: bool = False,
) -> Iterator[_Made]:
    """`job(shared, *item)` for each item, in order.

    With a `dask_client`, or with Dask as joblib's backend, any `n_jobs` but 1 means the whole cluster.
    On one machine, `threads` lets the workers use the very same `shared`, instead of a copy each.
    """
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ElsewiseError(
            Argument.given("n_jobs", n_jobs), " must be a number of workers, or -1 for all cores."
        )
    if n_jobs == 1:
        return (job(shared, *item) for item in items)
    from joblib import delayed, effective_n_jobs
    from joblib.parallel import get_active_backend

    if client := dask_client.get() or getattr(get_active_backend()[0], "client", None):
        from elsewise.workers.cluster import on_cluster

        return on_cluster(client, job, shared, items)
    rest = iter(items)
    first = list(islice(rest, 2))
    items = chain(first, rest)
    if len(first) < 2 or effective_n_jobs(n_jobs) == 1:
        return (job(shared, *item) for item in items)
    if threads:
        return _run((delayed(job)(shared, *item) for item in items), n_jobs, "threads")
    name, parcel = pack(shared)
    return _run((delayed(with_parcel)(job, name, parcel, item) for item in items), n_jobs, "processes")


def _run(calls: Iterable[Any], n_jobs: int, prefer: str) -> Iterator[Any]:
    from joblib import Parallel

    try:
        yield from Parallel(
            n_jobs, prefer=prefer, return_as="generator", batch_size=1, initializer=_end_with_parent
        )(calls)
    except BrokenProcessPool as error:
        raise ElsewiseError(
            "A worker process died, perhaps for lack of memory. Use fewer workers."
        ) from error


def _end_with_parent() -> None:
    """A parent that is killed cannot stop its workers, which would go on using cores and memory."""
    import psutil

    def watch(pid: int | None) -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch, args=[parent.pid], daemon=True).start()
