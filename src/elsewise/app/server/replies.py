"""A result as a reply, in the formats that the command line writes."""

from typing import Any, Literal, TypeAlias

from fastapi.responses import Response

from elsewise.app.files.outputs import formatted

Format: TypeAlias = Literal["json", "html", "csv"]

MEDIA_TYPES = {
    "json": "application/json",
    "html": "text/html",
    "csv": "text/csv",
    "sql": "text/plain",
    "txt": "text/plain",
}


def reply(result: Any, ending: str) -> Response:
    texts = {ending: lambda: getattr(result, f"to_{ending}")()}
    return Response(formatted(ending, result.to_frame, **texts), media_type=MEDIA_TYPES[ending])
