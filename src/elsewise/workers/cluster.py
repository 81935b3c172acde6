"""A job on a Dask cluster.

joblib's own Dask backend scatters arguments, and what was scattered dies with the worker that holds it.
Here everything is a task, which the scheduler keeps and can run again.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError, FutureCancelledError
from distributed.comm.core import CommClosedError
from distributed.utils import silence_logging_cmgr

from elsewise.errors import ElsewiseError
from elsewise.workers import dask_client
from elsewise.workers.parcel import pack, with_parcel

_log = logging.getLogger(__name__)

_SECONDS_TO_CONNECT = 10
# Results come back in order, so a slow item must not leave the other workers with nothing to do.
_AHEAD_PER_THREAD = 4


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send the work of this block to the scheduler at `address`."""
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ElsewiseError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` prints, "
            "as in tcp://127.0.0.1:8786."
        ) from error
    # Dask logs pages of tracebacks about a lost scheduler, which is reported here in one line.
    with silence_logging_cmgr(logging.CRITICAL), closing(client):
        if not client.nthreads():
            _log.warning(f"The cluster has no workers yet. The job waits for `dask worker {address}`.")
        token = dask_client.set(client)
        try:
            yield
        finally:
            dask_client.reset(token)


def on_cluster(
    client: Client, job: Callable[..., Any], shared: Any, items: Iterable[tuple[Any, ...]]
) -> Iterator[Any]:
    """`job(shared, *item)` for each item, in order. Items are taken only a little ahead of their results."""
    name, content = pack(shared)
    # The warning recommends scattering.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        parcel = client.submit(np.asarray, content, key=f"parcel-{name}")
    running: deque[Future[Any]] = deque()
    try:
        for number, item in enumerate(items):
            task = _Task(job, name, item)
            running.append(client.submit(task, parcel, key=f"elsewise-{name}-{number}"))
            while len(running) > _AHEAD_PER_THREAD * max(sum(client.nthreads().values()), 1):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except KilledWorker as error:
        raise ElsewiseError(
            "Several workers died on the same piece of work. Give them more memory, and see their logs."
        ) from error
    except (FutureCancelledError, ClosedClientError, CommClosedError) as error:
        raise ElsewiseError("The Dask scheduler is gone. Start it again, and repeat the job.") from error


class _Task:
    """Hides an item from Dask, which would search its lists for keys, and call what looks like a task."""

    def __init__(self, job: Callable[..., Any], name: str, item: tuple[Any, ...]) -> None:
        self.job, self.name, self.item = job, name, item

    def __call__(self, parcel: Any) -> Any:
        return with_parcel(self.job, self.name, parcel, self.item)
