"""What every request for a page passes: the Host and Origin checks on its way in, security headers on its way out."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.settings import LOOPBACK

_PORTS = {"http": 80, "https": 443}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # Under no-referrer, a browser sends our own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Origin = tuple[str, str, int]


class Guard:
    def __init__(self, app: ASGIApp, public_url: str) -> None:
        self._app, self._public_url = app, public_url
        self._scheme = urlsplit(public_url).scheme
        self._public = _origin(public_url)
        self._headers = _HEADERS | (
            {"Strict-Transport-Security": "max-age=31536000"} if self._scheme == "https" else {}
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        here = _origin(f"{self._scheme}://{headers.get('host', '')}")
        if not self._is_ours(here):
            return PlainTextResponse(
                f"This gateway's pages are at {self._public_url}. To serve them under another name, set --public-url; "
                "a proxy must pass the Host header on.",
                421,
            )
        if scope["method"] not in ("GET", "HEAD") and "origin" in headers and _origin(headers["origin"]) != here:
            return PlainTextResponse(
                f"This form was not sent from the gateway's own pages, at {self._public_url}.", 403
            )
        return None

    def _is_ours(self, origin: Origin | None) -> bool:
        if origin is None or self._public is None:
            return False
        # Any port will do on loopback, since a tunnel or a container picks its own.
        return origin == self._public or (origin[1] in LOOPBACK and self._public[1] in LOOPBACK)


def _origin(url: str) -> Origin | None:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
