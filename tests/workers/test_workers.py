import os
import threading
from itertools import count, islice

import joblib
import numpy as np
import pandas as pd
import pytest

import elsewise as ew
from elsewise.workers import mapped


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "processes": False, "dashboard_address": None}
    with distributed.Client(**options, silence_logs=50) as client:
        yield client


@pytest.fixture
def on_dask(client):
    return lambda: joblib.parallel_config(backend="dask")


def test_a_cluster_takes_items_only_as_it_needs_them(on_dask):
    numbers = count()
    with on_dask():
        made = mapped(lambda shared, n: shared * n, 3, ((n,) for n in numbers), -1)
        assert list(islice(made, 20)) == list(range(0, 60, 3))
    assert next(numbers) < 40


def test_no_two_threads_of_a_worker_share_a_model(on_dask):
    def callers(seen):
        seen.add(threading.get_ident())
        return len(seen)

    with on_dask():
        assert set(mapped(callers, set(), [()] * 30, -1)) == {1}


def test_an_onnx_model_travels(on_dask):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    from sklearn.linear_model import LogisticRegression

    data = np.random.default_rng(0).integers(0, 50, (300, 3)).astype("float32")
    graph = skl2onnx.to_onnx(LogisticRegression().fit(data, data[:, 0] > data[:, 1]), data[:1])
    table = ew.TableExplainer(runtime.InferenceSession(graph.SerializeToString()), data)
    with on_dask():
        there = table.explain(data[:5], n_jobs=-1)
    pd.testing.assert_frame_equal(there.to_frame(), table.explain(data[:5]).to_frame())


def test_what_cannot_be_sent_is_named():
    with pytest.raises(ew.ElsewiseError, match=r"cannot be sent to workers .*lock"):
        list(mapped(print, threading.Lock(), [(), ()], 2))


def test_a_process_that_dies_is_reported():
    with pytest.raises(ew.ElsewiseError, match="A worker process died"):
        list(mapped(lambda shared: os._exit(1), None, [(), ()], 2))
