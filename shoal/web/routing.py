"""Routes that return msgspec types, which the rest of Shoal uses and FastAPI does not support."""

import functools
import typing
from collections.abc import Callable
from typing import Any, override

import msgspec
from fastapi import APIRouter, Response

from shoal.web.records import Problem

SCHEMA_REFERENCE_TEMPLATE = "#/components/schemas/{name}"

Endpoint = Callable[..., Any]


class JsonResponse(Response):
    """A JSON response that msgspec encodes."""

    media_type = "application/json"

    @override
    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class RouteRegistry:
    """Adds endpoints to `router`, and derives each response schema from the return annotation.

    `schemas` collects the referenced component schemas by name.
    """

    def __init__(self, router: APIRouter) -> None:
        self.schemas: dict[str, Any] = {}
        self._router = router

    def add(self, method: str, path: str) -> Callable[[Endpoint], Endpoint]:
        """Return a decorator that registers an endpoint for the HTTP `method` and `path`.

        The endpoint's name becomes its OpenAPI operation id.
        """

        def register(endpoint: Endpoint) -> Endpoint:
            @functools.wraps(endpoint)
            def handle_request(**arguments: Any) -> Response:
                return JsonResponse(endpoint(**arguments))

            responses: dict[int | str, dict[str, Any]] = {
                200: self._describe_response(typing.get_type_hints(endpoint)["return"], "Success."),
                "default": self._describe_response(Problem, "The request was rejected or failed."),
            }
            self._router.add_api_route(
                path,
                handle_request,
                methods=[method],
                operation_id=endpoint.__name__,
                response_model=None,
                responses=responses,
            )
            return endpoint

        return register

    def _describe_response(self, body_type: Any, description: str) -> dict[str, Any]:
        [schema], components = msgspec.json.schema_components(
            [body_type], ref_template=SCHEMA_REFERENCE_TEMPLATE
        )
        self.schemas |= components
        return {"description": description, "content": {"application/json": {"schema": schema}}}
