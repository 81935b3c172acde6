"""The routes of an image explainer."""

from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Annotated, Any, Literal

import tomli_w
from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import JSONResponse, Response
from pydantic import StringConstraints

from elsewise.app.commands.session import parse_target
from elsewise.app.server.scheduler import Scheduler
from elsewise.app.server.uploads import Upload
from elsewise.errors import ElsewiseError
from elsewise.images.data.files import UnreadableError
from elsewise.images.data.pixels import Pixels
from elsewise.images.explainer import ImageExplainer
from elsewise.report.page import data_url
from elsewise.results.explanations import Explanations
from elsewise.results.jsonable import jsonable

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]


@dataclass(frozen=True)
class ServedImages:
    """An image explainer, with what the server's owner has chosen."""

    explainer: ImageExplainer
    threshold: float | None
    may_swap: bool

    def loaded(self, upload: Upload) -> Pixels:
        with upload.as_file() as path:
            try:
                return self.explainer.state.classifier.pipeline.load(path)
            except UnreadableError as error:
                raise ElsewiseError(f"The upload is no readable image: {error.cause}.") from error

    def explain(self, images: list[Any], target: Any, swap: bool) -> Explanations:
        if swap and not self.may_swap:
            raise ElsewiseError("swap shows parts of the reference images. The server needs --swap for that.")
        return self.explainer.explain(images, target, threshold=self.threshold, swap=swap)


def image_routes(served: ServedImages, scheduler: Scheduler) -> APIRouter:
    router, explainer = APIRouter(), served.explainer

    def explained(upload: Upload, target: str | None, swap: bool) -> dict[str, Any]:
        result = served.explain([served.loaded(upload)], parse_target(target), swap)
        body = result.to_dict()
        if result[0].status == "found":
            # Without the upload's metadata, and lossless, so that it is the very picture that was scored.
            Pixels(result.counterfactuals[0]).picture.save(
                png := BytesIO(), "PNG", icc_profile=None, compress_level=1
            )
            body["cases"][0]["counterfactual"] = data_url(png.getvalue(), "image/png")
        return body

    @router.post("/explain")
    async def explain(
        image: UploadFile, target: Annotated[str | None, Form()] = None, swap: Annotated[bool, Form()] = False
    ) -> JSONResponse:
        """The few regions whose change gives the target class, or any other class."""
        return JSONResponse(await scheduler.run(partial(explained, await Upload.of(image), target, swap)))

    @router.get("/concepts")
    async def concepts(format: Literal["json", "toml"] = "json") -> Response:
        """Most important first. As TOML, their names in the form that `--names` takes."""
        if format == "json":
            return JSONResponse(jsonable(explainer.concepts))
        names = {concept.id: concept.name for concept in explainer.concepts if not concept.suggested}
        return Response(tomli_w.dumps({"concepts": names}), media_type="application/toml")

    @router.patch("/concepts")
    async def rename(names: dict[str, _Name]) -> Response:
        """New names, by id. They hold for every client until the server stops."""
        await scheduler.run(partial(explainer.rename, names))
        return await concepts()

    return router
