"""What every request passes first: the token and the limits. Refusals cost almost nothing."""

import asyncio
import logging
import re
from dataclasses import dataclass, field
from hmac import compare_digest
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from elsewise.errors import ElsewiseError

_log = logging.getLogger(__name__)

_SECONDS_TO_SEND_A_BODY = 30
# A browser cannot send a token when it opens a page. These hold no data, and their scripts then ask for it.
_PUBLIC = re.compile(r"/|/docs|/assets/.+")


@dataclass(frozen=True)
class Limits:
    """`waiting` counts the requests in hand, including the one being answered."""

    rows: int
    body_bytes: int
    waiting: int
    token: str | None = field(default=None, repr=False)
    seconds: float = 60
    """Of the model's thread, for one request."""

    def __post_init__(self) -> None:
        if min(self.rows, self.body_bytes, self.waiting) < 1 or not self.seconds > 0:
            raise ElsewiseError(
                "--max-rows, --max-megabytes, --max-waiting and --max-seconds must be above 0."
            )


def is_loopback(host: str) -> bool:
    """Whether only this machine can use the address."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Gate:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits, self._in_hand = app, limits, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            await self._app(scope, receive, send)
            return
        try:
            await self._admit(Request(scope, receive), send)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(
                scope, receive, send
            )
        except ClientDisconnect:
            pass
        except Exception as error:
            # The error's message may quote a row, so only its kind is logged.
            _log.error(failure := f"A request failed with {type(error).__name__}.")
            await JSONResponse({"detail": failure}, 500)(scope, receive, send)

    async def _admit(self, request: Request, send: Send) -> None:
        self._check_caller(request)
        self._check_size(int(request.headers.get("content-length", 0)))
        if self._in_hand >= self._limits.waiting:
            busy = f"{self._limits.waiting} requests are already waiting. Try again shortly."
            raise HTTPException(503, busy, {"Retry-After": "1"})
        self._in_hand += 1
        try:
            await self._answer(request, await self._body(request), send)
        finally:
            self._in_hand -= 1

    async def _answer(self, request: Request, body: bytes, send: Send) -> None:
        """Run the route for as long as its client waits."""
        messages: asyncio.Queue[Message] = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": body})
        route = asyncio.ensure_future(self._app(request.scope, messages.get, send))
        # After the body, the only message left is that the client has gone.
        gone = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([route, gone], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            raise HTTPException(503, "The server is stopping. Try again shortly.") from None
        finally:
            route.cancel()
            gone.cancel()
        if route.done():
            route.result()

    def _check_caller(self, request: Request) -> None:
        if token := self._limits.token:
            if request.method == "GET" and _PUBLIC.fullmatch(request.scope["path"]):
                return
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.encode("latin-1"), token.encode()):
                wanted = "Send the server's token, as `Authorization: Bearer TOKEN`."
                raise HTTPException(401, wanted, {"WWW-Authenticate": "Bearer"})
        # A web page can point its own domain at 127.0.0.1, and so read this server through a local browser.
        elif not is_loopback(request.url.hostname or ""):
            raise HTTPException(
                403, "Without a token this server answers only to localhost. Start it with one."
            )

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            raise HTTPException(
                413, f"The body is over the limit of {self._limits.body_bytes:,} bytes. Send less."
            )

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND_A_BODY):
                async for chunk in request.stream():
                    body += chunk
                    self._check_size(len(body))
        except TimeoutError:
            raise HTTPException(408, f"The body took over {_SECONDS_TO_SEND_A_BODY} s to arrive.") from None
        return bytes(body)
