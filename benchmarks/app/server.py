"""What a request costs beyond the library call, and how the server holds up under load.

python benchmarks/app/server.py
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, takewhile
from pathlib import Path
from statistics import median, quantiles

import httpx
import psutil
import skops.io

import elsewise as ew
from elsewise.app.demo.listings import make_listings, train_model


def milliseconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - started)


def overhead(url, explainer, queue):
    """Library and server take turns, so that both meet the same noise.

    A turn is 15 rows, because a model's threads spin for a while after a call, and would slow the other side.
    """
    library, served = [], []
    with httpx.Client(base_url=url, trust_env=False) as client:
        for start in range(0, len(queue), 15):
            turn = queue[start : start + 15]
            library += [milliseconds(explainer.explain, turn.iloc[[at]], "legit") for at in range(len(turn))]
            bodies = [{"rows": [record], "target": "legit"} for record in turn.to_dict("records")]
            served += [milliseconds(answered, client, "/explain", json=body) for body in bodies]
    extra = median(request - call for request, call in zip(served, library, strict=True))
    print(
        f"One row, median of {len(queue)}: library {median(library):.1f} ms, request {median(served):.1f} ms"
    )
    print(f"A request takes {extra:.1f} ms more")


def what_if(url, queue):
    """With the reasons, of rows that the edit does not turn."""
    changes, times = {"size": 40}, {"route": [], "workbench": []}
    with httpx.Client(base_url=url, trust_env=False) as client:
        for record in queue.to_dict("records"):
            body = {"rows": [record], "changes": changes, "target": "legit"}
            times["route"].append(milliseconds(answered, client, "/what-if", json=body))
            body |= {"rows": [json.dumps(record)], "changes": {"size": "40"}}
            times["workbench"].append(milliseconds(answered, client, "/workbench/case/what_if", json=body))
    for name, each in times.items():
        most = quantiles(each, n=20)[-1]
        print(f"A what-if by the {name}: median {median(each):.1f} ms, 95% within {most:.1f} ms")


def a_queue(url, listings):
    """The workbench's own requests for a file, without the browser."""
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        upload = {"files": {"file": ("queue.csv", listings.to_csv(index=False))}, "data": {"options": "{}"}}
        started = time.perf_counter()
        rows = [case["record"] for case in answered(client, "/workbench/queue", **upload).json()["cases"]]
        for what, size, why in (("scored", 1000, False), ("with reasons", 200, True)):
            for at in range(0, len(rows), size):
                body = {"rows": rows[at : at + size], "target": "legit", "why": why}
                answered(client, "/workbench/entries", json=body)
            print(f"A file of {len(rows):,} rows is {what} after {time.perf_counter() - started:.1f} s")


def answered(client, path, **request):
    return client.post(path, **request).raise_for_status()


def heavy_requests(queue, listings):
    rows = (queue.to_dict("records") * 7)[:1000]
    audit = {"options": json.dumps({"label": "verdict", "group": "city", "target": "legit"})}
    return {
        "/explain": {"json": {"rows": rows, "target": "legit", "effort": "thorough", "count": 3}},
        "/actions": {"json": {"rows": rows, "target": "legit"}},
        "/workbench/audit?format=html": {
            "files": {"file": ("all.csv", listings.to_csv(index=False))},
            "data": audit,
        },
    }


def beside(url, queue, path, heavy):
    with ThreadPoolExecutor(1) as pool, httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        running, waits = pool.submit(milliseconds, answered, client, path, **heavy), []
        for record in takewhile(lambda _: not running.done(), cycle(queue.to_dict("records"))):
            waits.append(
                milliseconds(answered, client, "/explain", json={"rows": [record], "target": "legit"})
            )
            time.sleep(0.1)
    print(
        f"One row beside {path} of {running.result() / 1000:.1f} s, {len(waits)} times: "
        f"median {median(waits):.0f} ms, longest {max(waits):.0f} ms"
    )


def stopping(url, server, heavy):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(httpx.post, f"{url}/explain", **heavy, timeout=120, trust_env=False)
        time.sleep(1)
        server.terminate()
        took = milliseconds(server.wait)
    print(
        f"SIGTERM during a heavy request: gone in {took / 1000:.1f} s, with a {running.result().status_code}"
    )


def load(url, server, queue, clients, seconds):
    deadline = time.monotonic() + seconds

    def client():
        statuses = Counter()
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as session:
            records = cycle(queue.to_dict("records"))
            while time.monotonic() < deadline:
                statuses[session.post("/explain", json={"rows": [next(records)]}).status_code] += 1
        return statuses

    with ThreadPoolExecutor(clients) as pool:
        running, memory = [pool.submit(client) for _ in range(clients)], []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(round(server.memory_info().rss / 1e6))
    print(
        f"{clients} clients for {seconds} s, by status: {dict(sum((r.result() for r in running), Counter()))}"
    )
    print(f"The server's memory in MB, at even intervals: {memory}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    listings = make_listings(6000)
    rows = listings.drop(columns=["listing", "verdict"])
    model = train_model(rows, listings["verdict"])
    explainer, queue = ew.TableExplainer(model, rows), rows[model.predict(rows) == "scam"].head(150)
    with tempfile.TemporaryDirectory() as folder:
        explainer.save(Path(folder, "saved"))
        skops.io.dump(model, Path(folder, "model.skops"))
        command = [
            sys.executable,
            "-m",
            "elsewise",
            "serve",
            "saved",
            "--model",
            "model.skops",
            "--port",
            "0",
        ]
        with psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = server.stderr.readline().split()[2]
                overhead(url, explainer, queue)
                what_if(url, queue)
                a_queue(url, make_listings(10_000, seed=1))
                heavy = heavy_requests(queue, make_listings(50_000, seed=1))
                for path, request in heavy.items():
                    beside(url, queue, path, request)
                load(url, server, queue, arguments.clients, arguments.seconds)
                stopping(url, server, heavy["/explain"])
            finally:
                if server.poll() is None:
                    server.kill()


if __name__ == "__main__":
    main()
