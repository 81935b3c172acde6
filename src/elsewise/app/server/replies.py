"""A result as a reply, in the formats that the command line writes."""

from functools import partial
from typing import Any, Literal, TypeAlias

import pandas as pd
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


def csv_part(table: pd.DataFrame, *, header: bool) -> Response:
    """A long table is fetched in parts, of which only the first has the header."""
    head, whole = (str(formatted("csv", partial(table.head, count))) for count in (0, len(table)))
    return Response(whole if header else whole.removeprefix(head), media_type=MEDIA_TYPES["csv"])
