"""What every request and response passes through."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_MEGABYTES = 20
_FORM_BYTES = 4096
_HEADERS = {
    # Plotly sets styles inline, and draws a map that is saved from a blob.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    # The next studio on this port may be another release, with another model.
    "Cache-Control": "no-cache",
}


def _is_another_users(scope: Scope) -> bool:
    """Linux, which shared servers run, lists the owner of each connection.

    Root is exempt at both ends: it relays the connections of WSL, and runs the studio in a container.
    """
    if sys.platform != "linux" or not os.getuid():
        return False
    ports = [f"{scope[end][1]:04X}" for end in ("client", "server")]
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()):
                if [address[-4:] for address in row[1:3]] == ports and int(row[7]) not in (0, os.getuid()):
                    return True
    return False


def _refusal(scope: Scope) -> JSONResponse | None:
    headers = Headers(scope=scope)
    if _is_another_users(scope):
        return JSONResponse({"error": "The studio serves only the user who started it."}, 403)
    if "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]:
        return JSONResponse({"error": "The studio takes requests only from its own page."}, 403)
    if "transfer-encoding" in headers:
        return JSONResponse({"error": "A request must state its length."}, 411)
    if int(headers.get("content-length", 0)) > UPLOAD_MEGABYTES * 2**20 + _FORM_BYTES:
        return JSONResponse(
            {"error": f"The studio takes up to {UPLOAD_MEGABYTES} MB at once. Give less."}, 413
        )
    return None


def _own_page_only(app: ASGIApp) -> ASGIApp:
    """The browser then refuses to load from other hosts, and other sites cannot start jobs."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (_refusal(scope) or app)(scope, receive, send_with_policy)

    return guarded


MIDDLEWARE = [
    # A web site can point its own name at 127.0.0.1, and so reach a local server through the browser.
    Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"]),
    Middleware(_own_page_only),
]
