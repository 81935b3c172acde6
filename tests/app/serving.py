"""A real server process."""

import subprocess
import sys
import time
from contextlib import contextmanager

import httpx


@contextmanager
def serving(folder, options):
    command = [sys.executable, "-m", "elsewise", "serve", "saved", "--port", "0", *options.split()]
    log = folder / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            while "Listening on" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            url = log.read_text().partition("Listening on ")[2].split()[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
