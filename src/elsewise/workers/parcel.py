"""What every item of a job needs, such as the model: packed once, and opened once by each worker."""

import io
import os
import pickle
import sys
import threading
import uuid
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from elsewise.errors import as_bad_input

_Made = TypeVar("_Made")

# A Dask worker has several threads, and few models are safe to call from two of them.
_opened = threading.local()


def pack(shared: Any) -> tuple[str, NDArray[np.uint8]]:
    """A new name and the bytes. As an array, joblib shares them in memory instead of sending them."""
    buffer = io.BytesIO()
    with as_bad_input(
        "The model cannot be sent to workers", "Give one that pickles, or work in one process."
    ):
        _Packer(buffer).dump(shared)
    return uuid.uuid4().hex, np.frombuffer(buffer.getvalue(), np.uint8)


def with_parcel(job: Callable[..., _Made], name: str, parcel: Any, item: tuple[Any, ...]) -> _Made:
    """In a worker: `job(shared, *item)`."""
    if getattr(_opened, "name", None) != name:
        with as_bad_input(
            "A worker cannot open the model", "Install the same code wherever the workers run."
        ):
            _opened.shared, _opened.name = pickle.loads(parcel), name
    return job(_opened.shared, *item)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # An ONNX session does not pickle, and has no public way to give its model back.
        if type(value) is getattr(sys.modules.get("onnxruntime"), "InferenceSession", None):
            graph = value._model_bytes or Path(value._model_path).read_bytes()
            return _onnx_session, (graph, value.get_providers())
        return super().reducer_override(value)


def _onnx_session(graph: bytes, providers: list[str]) -> Any:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    # joblib and Dask share out the cores through this variable, which ONNX Runtime ignores.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    return runtime.InferenceSession(graph, options, providers)
