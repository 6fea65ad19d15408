"""Builds the ASGI application that serves the web page and the HTTP API."""

import mimetypes
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from shoal.web.corrections import add_correction_routes
from shoal.web.guards import API_PREFIX, HEALTH_PATH, MAX_REQUEST_BYTES, AccessGuard
from shoal.web.live import ModelProvider
from shoal.web.problems import add_error_handlers
from shoal.web.queries import add_query_routes
from shoal.web.routing import RouteRegistry

STATIC_DIRECTORY = Path(__file__).with_name("static")


def create_app(provider: ModelProvider, token: str | None = None) -> FastAPI:
    """Return an application that serves the model of `provider`.

    API requests must send `token` as a bearer token. If it is None, only loopback host names are accepted.
    """
    app = FastAPI(
        title="Shoal",
        version=version("shoal"),
        docs_url=None,  # both viewers load their scripts from the internet
        redoc_url=None,
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    app.add_middleware(BaseHTTPMiddleware, dispatch=AccessGuard(token))
    add_error_handlers(app)

    # AccessGuard checks the token. This dependency only declares it in the OpenAPI document.
    router = APIRouter(
        prefix=API_PREFIX, dependencies=[Depends(HTTPBearer(auto_error=False))] if token else []
    )
    routes = RouteRegistry(router)
    add_query_routes(routes, provider)
    add_correction_routes(routes, provider)
    app.include_router(router)

    @app.get(HEALTH_PATH)
    async def health() -> dict[str, bool]:
        """Report that the process is running, regardless of the store's state. Requires no token."""
        return {"ok": True}

    @app.get("/", include_in_schema=False)
    async def get_page() -> FileResponse:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    # Windows may map .js to text/plain, and browsers do not run modules of that type.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    def build_openapi_schema() -> dict[str, Any]:
        schema = FastAPI.openapi(app)
        schema["components"]["schemas"] |= routes.schemas
        return schema

    app.openapi = build_openapi_schema  # type: ignore[method-assign]
    return app
