"""A real server whose model is slow for rows with 99 photos, and notes each call for them."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import elsewise as ew
from elsewise import progress
from elsewise.app.server.scheduler import Scheduler

from ..serving import serving

SLOW = """
import pathlib, time
def model(rows):
    if (rows.photos == 99).any():
        with open("calls", "a") as calls:
            calls.write(".")
        time.sleep(0.0002 * len(rows) + 0.005)
    return 1 / (1 + 1.1 ** (rows.rent - 80))
"""
LIGHT = {"rows": [{"rent": 60, "photos": 2}]}
HEAVY = {"rows": [{"rent": 60, "photos": 99}] * 20_000}


@pytest.fixture(scope="module")
def folder(fraud, tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("slow"), {}
    (folder / "slow.py").write_text(SLOW)
    exec(SLOW, made)
    rows = fraud.features[["rent", "photos"]]
    ew.TableExplainer(made["model"], rows, classes=["legit", "scam"]).save(folder / "saved")
    return folder


def wait_for_a_call(folder):
    (folder / "calls").write_text("")
    while not (folder / "calls").read_text():
        time.sleep(0.01)


def test_small_requests_pass_and_work_ends_with_its_client_or_the_server(folder):
    with ThreadPoolExecutor(1) as pool:
        with serving(folder, "--model slow:model --max-rows 20000") as client:
            with pytest.raises(httpx.ReadTimeout):
                client.post("/explain", json=HEAVY, timeout=1)
            assert client.post("/explain", json=LIGHT).status_code == 200
            calls = (folder / "calls").read_text()
            time.sleep(0.3)
            assert (folder / "calls").read_text() == calls != ""

            url = client.base_url.join("/explain")
            heavy = pool.submit(httpx.post, url, json=HEAVY, timeout=60, trust_env=False)
            wait_for_a_call(folder)
            assert client.post("/explain", json=LIGHT).json()["cases"][0]["status"] == "found"
            assert not heavy.done()
        assert heavy.result().status_code == 503
    assert "Traceback" not in (folder / "server.log").read_text()


def test_rows_beyond_the_time_limit_say_so(folder):
    with serving(folder, "--model slow:model --max-rows 20000 --max-seconds 1") as client:
        rows = LIGHT["rows"] * 4 + HEAVY["rows"][4:2000]
        cases = client.post("/explain", json={"rows": rows}).json()["cases"]
    assert (len(cases), cases[0]["status"]) == (2000, "found")
    assert "limit of 1 s" in cases[-1]["error"]


def test_long_work_lets_short_work_in_on_its_own_thread():
    passed = []

    def long():
        while not passed:
            progress.checkpoint()
            time.sleep(0.01)
        return threading.current_thread()

    async def both(scheduler):
        short = scheduler.run(lambda: passed.append(threading.current_thread()))
        return await asyncio.gather(scheduler.run_long(long), short)

    with ThreadPoolExecutor(1) as worker:
        thread, _ = asyncio.run(both(Scheduler(worker, 20)))
    assert passed == [thread]
