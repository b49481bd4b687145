"""Access control and security headers."""

import base64
import hmac
import re
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Accepting any other Host header would let a web page read the store by DNS rebinding.
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class AccessMiddleware:
    """Requires `token` on every path but /health or, if there is no token, a loopback Host header."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        handler = self._check_access(scope) or self._app
        await handler(scope, receive, send_with_headers)

    def _check_access(self, scope: Scope) -> Response | None:
        """Return an error response, or None if the request is allowed."""
        headers = Headers(scope=scope)
        if not self._token:
            if _LOOPBACK_HOST.fullmatch(headers.get("Host", "")):
                return None
            detail = "Without --token, the Host header must be localhost or a loopback address."
            return JSONResponse({"detail": detail}, 421)
        if scope["path"] == "/health" or hmac.compare_digest(_parse_token(headers), self._token.encode()):
            return None
        detail = "Send the token as `Authorization: Bearer TOKEN`, or as the password with any user name."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": 'Basic realm="stream-lscd", charset="UTF-8"'})


def _parse_token(headers: Headers) -> bytes:
    """Return the bearer token or the Basic password, or b"" if the Authorization header has neither."""
    scheme, _, credentials = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.encode("latin-1") if scheme.lower() == "bearer" else b""
