"""Work over many images: a chunk at a time on workers, and within a chunk in threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import torch

from elsewise import progress
from elsewise.arrays import Ints
from elsewise.images.data.sources import Item, Source
from elsewise.workers import mapped

_Given = TypeVar("_Given")
_Made = TypeVar("_Made")
_Many = TypeVar("_Many", Sequence[Source], Ints)

_CHUNK = 64
"""A network's last bits vary with the batch, so the borders must not depend on the number of workers."""


def chunked(items: _Many, size: int = _CHUNK) -> list[_Many]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def in_chunks(
    job: Callable[[Any, Sequence[Source]], _Made],
    shared: Any,
    sources: Sequence[Source],
    title: str,
    n_jobs: int,
    size: int = _CHUNK,
    recalled: Callable[[Source], Source] = lambda source: source,
) -> Iterator[_Made]:
    """`job(shared, chunk)` for each chunk of the images, in order. `recalled` may spare a worker a file."""
    dataset = next((source.dataset for source in sources if isinstance(source, Item)), None)
    chunks = chunked(sources, size)
    items = (([_for_sending(recalled(source), dataset) for source in chunk],) for chunk in chunks)
    results = mapped(_on_chunk, (job, shared, dataset), items, n_jobs)
    if not chunks:
        return
    with progress.step(title, len(sources)) as advance:
        for result, chunk in zip(results, chunks, strict=True):
            yield result
            advance(len(chunk))


def _for_sending(source: Source, dataset: Any) -> Any:
    """A worker has a working folder of its own, and needs a Dataset only once."""
    if isinstance(source, str | PathLike):
        return Path(source).absolute()
    if isinstance(source, Item) and source.dataset is dataset:
        return Item(None, source.index)
    # A slice of a tensor is pickled with all of that tensor.
    return source.detach().clone() if isinstance(source, torch.Tensor) else source


def _on_chunk(parcel: tuple[Callable[..., _Made], Any, Any], chunk: list[Any]) -> _Made:
    job, shared, dataset = parcel
    return job(
        shared, [Item(dataset, s.index) if isinstance(s, Item) and s.dataset is None else s for s in chunk]
    )


def ahead(job: Callable[[_Given], _Made], items: Iterable[_Given]) -> Iterator[_Made]:
    """`map` in as many threads as torch may use, and only a little ahead, so that memory stays flat."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        pending: deque[Future[_Made]] = deque()
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) > _CHUNK:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
