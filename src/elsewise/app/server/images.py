"""Explain an uploaded image."""

import json
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Form, Response, UploadFile

from elsewise.app.server.rows import Answer
from elsewise.errors import ElsewiseError
from elsewise.report.page import data_url

if TYPE_CHECKING:
    from elsewise import ImageExplainer


def image_route(explainer: "ImageExplainer", threshold: float | None, answer: Answer) -> Callable[..., Any]:
    """The handler."""
    from elsewise.images.data.files import UnreadableError, read

    def explained(content: bytes, target: str | None) -> str:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "upload")).write_bytes(content)
            try:
                picture = read(path)
            except UnreadableError as error:
                raise ElsewiseError(f"The upload is no readable image: {error.cause}.") from error
        result = explainer.explain([picture], target=target, threshold=threshold)
        body = result.to_dict()
        if result[0].status == "found":
            # Without the upload's metadata, and lossless, so that it is the very picture that was scored.
            result.counterfactuals[0].save(png := BytesIO(), "PNG", icc_profile=None, compress_level=1)
            body["cases"][0]["counterfactual"] = data_url(png.getvalue(), "image/png")
        return json.dumps(body)

    async def explain(image: UploadFile, target: Annotated[str | None, Form()] = None) -> Response:
        """The smallest regions whose change gives the target class, or any other class."""
        return await answer(partial(explained, await image.read(), target))

    return explain
