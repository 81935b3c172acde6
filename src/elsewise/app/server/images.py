"""Explain an uploaded image."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import Form, Response, UploadFile

from elsewise.app.server.rows import Answer
from elsewise.errors import ElsewiseError


def image_route(explainer: Any, threshold: float | None, answer: Answer) -> Callable[..., Any]:
    """The handler."""
    from elsewise.images.reading import UnreadableError, read

    def explained(content: bytes, target: str | None) -> str:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "upload")).write_bytes(content)
            try:
                picture = read(path)
            except UnreadableError as error:
                raise ElsewiseError(f"The upload is no readable image: {error.cause}.") from error
        return json.dumps(explainer.explain([picture], target=target, threshold=threshold).to_dict())

    async def explain(image: UploadFile, target: Annotated[str | None, Form()] = None) -> Response:
        """The smallest regions whose change gives the target class, or any other class."""
        return await answer(partial(explained, await image.read(), target))

    return explain
