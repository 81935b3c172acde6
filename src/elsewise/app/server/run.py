"""Start the server."""

import socket
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn

from elsewise import store
from elsewise.app.commands.images import loader, preprocessing, read_names
from elsewise.app.commands.session import Explainer
from elsewise.app.files.models import load_model
from elsewise.app.options import ImageOptions, ModelOptions
from elsewise.app.server.api import create_app
from elsewise.app.server.gate import Limits, is_loopback
from elsewise.app.terminal import remark
from elsewise.errors import ElsewiseError
from elsewise.loading import load
from elsewise.tables.explainer import TableExplainer

# On SIGTERM, small requests are still answered, and large ones get a 503.
_SECONDS_TO_FINISH = 1


def run_server(
    saved: Path,
    options: ModelOptions,
    images: ImageOptions,
    names: Path | None,
    host: str,
    port: int,
    limits: Limits,
    swap: bool,
) -> None:
    """Serve until interrupted."""
    if not (limits.token or is_loopback(host)):
        raise ElsewiseError(f"--host {host} lets other machines in, so it needs a token. Set ELSEWISE_TOKEN.")
    # Models are seldom safe to call from two threads, so requests take turns on one, and /health stays quick.
    # It loads the model too: a second thread that uses OpenMP makes every later call a third slower.
    worker = ThreadPoolExecutor(1)
    explainer = worker.submit(_explainer, saved, options, images, names).result()
    app = create_app(explainer, worker, limits, options.threshold, swap)
    with _listening(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        remark(f"Listening on http://{address}:{listener.getsockname()[1]} (open it in a browser)")
        # A model's warnings can quote a row, and the log must hold none.
        warnings.simplefilter("ignore")
        config = uvicorn.Config(
            app, log_level="warning", server_header=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH
        )
        uvicorn.Server(config).run([listener])


def _explainer(saved: Path, options: ModelOptions, images: ImageOptions, names: Path | None) -> Explainer:
    model = (
        load_model(options.model, options.trust, options.weights, options.missing) if options.model else None
    )
    threshold = options.threshold if store.kind_of(saved) == "table" else None
    explainer: Explainer = load(
        saved,
        model=model,
        preprocess=preprocessing(images, model),
        loader=loader(images),
        threshold=threshold,
    )
    if not hasattr(explainer, "explain"):
        raise ElsewiseError(f"{saved} holds a network, not an explainer. Save one with `rules --save`.")
    if names:
        if isinstance(explainer, TableExplainer):
            raise ElsewiseError(
                f"--names is for images, and {saved} explains a table. Use a policy's labels."
            )
        explainer.rename(read_names(names).concepts)
    return explainer


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise ElsewiseError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --port."
        ) from error
    # Otherwise each reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
