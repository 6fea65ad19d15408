"""Converts every error to a JSON response with a one-line message."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from shoal.errors import ShoalError
from shoal.pipeline.corrections import RetiredCluster, UnknownDocument
from shoal.pipeline.state.replica import NoModel, UnknownCluster
from shoal.store.base import StoreUnavailable
from shoal.web.live import ModelUnavailable
from shoal.web.records import Problem
from shoal.web.routing import JsonResponse

# (exception type, HTTP status, error code). The first match applies.
ERROR_MAPPINGS = (
    (UnknownCluster | UnknownDocument, 404, "not_found"),
    (RetiredCluster, 410, "retired"),
    (ModelUnavailable | NoModel, 503, "no_model"),
    (StoreUnavailable, 503, "store_unavailable"),
    (ShoalError, 400, "bad_request"),
)


def build_error_response(status: int, code: str, message: str) -> Response:
    """Return a response with HTTP `status` and a Problem body of the error `code` and `message`."""
    return JsonResponse(Problem(message, code), status)


def add_error_handlers(app: FastAPI) -> None:
    """Register exception handlers on `app` that return Problem responses."""

    @app.exception_handler(ShoalError)
    def handle_shoal_error(request: Request, error: ShoalError) -> Response:
        status, code = next(
            (status, code) for error_type, status, code in ERROR_MAPPINGS if isinstance(error, error_type)
        )
        return build_error_response(status, code, str(error))

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        first_error = error.errors()[0]
        if isinstance(error.body, bytes) or first_error["type"] == "json_invalid":
            return build_error_response(
                400, "bad_request", "Send a JSON object, with `Content-Type: application/json`."
            )
        return build_error_response(
            400, "bad_request", f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}."
        )

    @app.exception_handler(HTTPException)
    def handle_http_exception(request: Request, error: HTTPException) -> Response:
        response = build_error_response(
            error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail
        )
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    def handle_unexpected_error(request: Request, error: Exception) -> Response:
        return build_error_response(500, "internal", "The server failed; its log has the details.")
