"""Access control and browser security headers."""

import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import Request, Response

from shoal.settings.web import is_loopback
from shoal.web.problems import build_error_response

API_PREFIX = "/api"
HEALTH_PATH = "/healthz"
MAX_REQUEST_BYTES = 2**20

SECURITY_HEADERS = {
    # Trusted Types make the browser block any script that would parse a string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessGuard:
    """Checks the host, origin and token of each request, and adds the security headers to each response.

    It is middleware, so that it rejects a request before any of its body is read. `token` is the bearer token
    that API requests must send; if it is None, only loopback host names are accepted.
    """

    def __init__(self, token: str | None) -> None:
        self._token = token

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        path = request.scope["path"]  # `request.url` is derived from the client's Host header
        response = self._check_access(request, path) or await call_next(request)
        if response.status_code == 413:  # the body limiter's response is not JSON, and omits the limit
            response = build_error_response(
                413, "too_large", f"The request body exceeds {MAX_REQUEST_BYTES:,} bytes."
            )
        response.headers.update(SECURITY_HEADERS)
        response.headers["Cache-Control"] = "no-store" if path.startswith(API_PREFIX) else "no-cache"
        return response

    def _check_access(self, request: Request, path: str) -> Response | None:
        """Return the error response that rejects `request`, or None if it is allowed."""
        if path == HEALTH_PATH:
            return None
        # DNS rebinding: another site can resolve its name to 127.0.0.1, but the Host header has that name.
        if not self._token and not is_loopback(_get_host_name(request)):
            return build_error_response(
                403, "wrong_host", "Call this server as localhost, or start it with a SHOAL_TOKEN."
            )
        if request.method not in ("GET", "HEAD") and _is_cross_origin(request):
            return build_error_response(403, "other_site", "This server rejects cross-origin POST requests.")
        if self._token and path.startswith(API_PREFIX) and not _has_bearer_token(request, self._token):
            response = build_error_response(
                401, "token", "Send the server's SHOAL_TOKEN as `Authorization: Bearer TOKEN`."
            )
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        return None


def _get_host_name(request: Request) -> str:
    try:
        return urlsplit("//" + request.headers.get("host", "")).hostname or ""
    except ValueError:
        return ""


def _is_cross_origin(request: Request) -> bool:
    """Return whether a browser sent `request` from another origin.

    Browsers send Sec-Fetch-Site to loopback and over TLS, and Origin always. Other clients send neither.
    """
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _has_bearer_token(request: Request, token: str) -> bool:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(credentials.strip().encode(), token.encode())
