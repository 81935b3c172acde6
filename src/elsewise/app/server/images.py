"""The routes of an image explainer."""

import re
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import JSONResponse

from elsewise.app.server.scheduler import Scheduler
from elsewise.errors import ElsewiseError
from elsewise.report.page import data_url

if TYPE_CHECKING:
    from elsewise import ImageExplainer


def image_routes(explainer: "ImageExplainer", scheduler: Scheduler, threshold: float | None) -> APIRouter:
    from elsewise.images.data.files import UnreadableError

    router = APIRouter()

    def explained(content: bytes, ending: str, target: str | None) -> dict[str, Any]:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "upload" + ending)).write_bytes(content)
            try:
                picture = explainer.state.classifier.pipeline.load(path)
            except UnreadableError as error:
                raise ElsewiseError(f"The upload is no readable image: {error.cause}.") from error
        result = explainer.explain([picture], target=target, threshold=threshold)
        body = result.to_dict()
        if result[0].status == "found":
            # Without the upload's metadata, and lossless, so that it is the very picture that was scored.
            result.counterfactuals[0].save(png := BytesIO(), "PNG", icc_profile=None, compress_level=1)
            body["cases"][0]["counterfactual"] = data_url(png.getvalue(), "image/png")
        return body

    @router.post("/explain")
    async def explain(image: UploadFile, target: Annotated[str | None, Form()] = None) -> JSONResponse:
        """The smallest regions whose change gives the target class, or any other class."""
        # A loader of the user's own may go by the ending.
        ending = "".join(re.findall(r"\.[A-Za-z0-9]{1,8}", image.filename or "")[-2:])
        return JSONResponse(await scheduler.run(partial(explained, await image.read(), ending, target)))

    return router
