"""Errors in OpenAI's form."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import Response
from starlette.exceptions import HTTPException

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the body. As on the command line, a ValueError is the caller's mistake."""
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status, message = 400 if isinstance(error, ValueError) else 500, str(error) or repr(error)
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return status, {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_response(error: Exception) -> Response:
    status, body = describe(error)
    return json_response(body, status, getattr(error, "headers", None))


def json_response(
    body: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def to_json(body: Any) -> str:
    """In ASCII, because some clients cut a stream into lines at U+2028 and its like."""
    return json.dumps(body, separators=(",", ":"))
