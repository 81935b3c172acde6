"""The workbench for images."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import BaseModel, Field, Json

from elsewise.app.server.batch import Target
from elsewise.app.server.gate import Limits
from elsewise.app.server.images import ServedImages
from elsewise.app.server.replies import Format, csv_part, reply
from elsewise.app.server.scheduler import Scheduler
from elsewise.app.server.surveys import Surveys
from elsewise.app.server.uploads import Upload
from elsewise.app.server.workbench.page import Desk, entry, part
from elsewise.errors import ElsewiseError, suggest
from elsewise.images.counterfactuals.canvas import filled
from elsewise.images.data.pixels import Pixels
from elsewise.images.regions.close_up import CloseUp, outlined, thumbnail
from elsewise.numeric import roundest
from elsewise.outcome import Goal, Outcome
from elsewise.report.counterfactual_card import Cards
from elsewise.report.counterfactual_marks import Axis
from elsewise.report.page import picture_url
from elsewise.results.explanation import Voice
from elsewise.results.explanations import Explanations
from elsewise.results.rules import Rule, RuleSet, sentences
from elsewise.results.setting import cutoff_in_words
from elsewise.results.wording import Wording

_LIST_SIDE, _PANEL_SIDE = 80, 384
_Share = Annotated[float, Field(ge=0, le=1)]


class _Options(BaseModel, extra="forbid"):
    names: list[str]
    """A browser alters some letters of a file's name."""
    target: Target = None
    swap: bool = False
    concepts: list[str] = []
    """Those to hide."""
    boxes: list[tuple[_Share, _Share, _Share, _Share]] = Field([], max_length=50)
    """Further regions to hide: left, top, right and bottom, as shares of the picture."""
    header: bool = True


_Form = Annotated[Json[_Options], Form()]


async def _uploads(files: list[UploadFile], options: _Options) -> list[Upload]:
    if len(files) != len(options.names):
        raise ElsewiseError(
            f"There are {len(options.names)} names for {len(files)} files. Give one for each."
        )
    return [Upload(name, await file.read()) for name, file in zip(options.names, files, strict=True)]


def picture_routes(served: ServedImages, scheduler: Scheduler, limits: Limits, surveys: Surveys) -> APIRouter:
    router, bench = APIRouter(prefix="/workbench", include_in_schema=False), _Bench(served)

    @router.get("")
    async def desk() -> HTMLResponse:
        return bench.desk(limits).page()

    @router.post("/entries")
    async def entries(file: list[UploadFile], options: _Form) -> JSONResponse:
        rules, uploads = await surveys.rules(evidence=False), await _uploads(file, options)
        return JSONResponse(
            await scheduler.run(lambda: [bench.entry(each, options, rules) for each in uploads])
        )

    @router.post("/case/{name}")
    async def case(
        name: Literal["values", "what_if", "card"], file: UploadFile, options: _Form
    ) -> HTMLResponse:
        values = partial(bench.values, await surveys.rules(evidence=False))
        draw = values if name == "values" else bench.what_if if name == "what_if" else bench.card
        [upload] = await _uploads([file], options)
        return HTMLResponse(await scheduler.run(partial(draw, upload, options)))

    @router.post("/download")
    async def download(file: list[UploadFile], options: _Form, format: Format) -> Response:
        uploads = await _uploads(file, options)
        return await scheduler.run_long(partial(bench.download, uploads, options, format))

    return router


class _Bench:
    def __init__(self, served: ServedImages) -> None:
        self._served, self._explainer = served, served.explainer

    def desk(self, limits: Limits) -> Desk:
        state, classes, span = self._explainer.state, self._outcome(None).classes, None
        if classes is None:
            amounts = state.classifier.scores.amounts(state.measured.probabilities)
            span = float(roundest(*np.quantile(amounts, [0.6, 0.9]))), None
        return Desk(
            of_images=True,
            setting=state.setting | {"Cut-off": cutoff_in_words(self._outcome(span))},
            voice=self._voice(span),
            span=span,
            most_rows=limits.rows,
            most_bytes=limits.body_bytes,
            may_swap=self._served.may_swap,
        )

    def entry(self, upload: Upload, options: _Options, rules: RuleSet) -> dict[str, Any]:
        voice = self._voice(options.target)
        try:
            look = self._look(self._served.loaded(upload))
        except ElsewiseError as error:
            return {"error": str(error)}
        rule = self._fired(look, rules)
        reason = f"{rule.name}: {sentences.premise(rule.line) or 'none of the other rules'}"
        made = entry(voice, *self._scored(look.probabilities, options), [reason])
        return made | {"picture": picture_url(outlined(look.thumbnail(_LIST_SIDE)))}

    def values(self, rules: RuleSet, upload: Upload, options: _Options) -> str:
        look = self._look(self._served.loaded(upload))
        rule, (width, height) = self._fired(look, rules), look.picture.size
        present = [concept for concept in self._explainer.concepts if look.mask(concept.id).any()]
        return part(
            "regions.html",
            regions=[(concept, look.draw((concept.id,))) for concept in present],
            rule=rule,
            clauses=sentences.clauses(rule),
            agrees=rule.outcome == self._explainer.state.classifier.labels(look.probabilities[None])[0],
            others={"file": upload.name, "size": f"{width:,} × {height:,} pixels"},  # noqa: RUF001
        )

    def what_if(self, upload: Upload, options: _Options) -> str:
        pixels = self._served.loaded(upload)
        look, voice = self._look(pixels), self._voice(options.target)
        mask = self._mask(look, options)
        after = self._look(filled(pixels, mask)) if mask.any() else look
        (old_outcome, old_score), (outcome, score) = (
            self._scored(x.probabilities, options) for x in (look, after)
        )
        return part(
            "what_if.html",
            cards=Cards(voice, {}, {}, Axis.spanning([old_score, score], voice)),
            scored={"old_outcome": old_outcome, "old_score": old_score, "outcome": outcome, "score": score},
            changed=bool(mask.any()),
            lines=[],
            picture=outlined(thumbnail(after.picture, _PANEL_SIDE)),
        )

    def card(self, upload: Upload, options: _Options) -> str:
        result = self._explained([upload], options)
        return Cards.of(result).card(result[0])

    def download(self, uploads: list[Upload], options: _Options, ending: str) -> Response:
        result = self._explained(uploads, options)
        if ending != "csv":
            return reply(result, ending)
        return csv_part(result.to_frame().reset_index(names="image"), header=options.header)

    def _explained(self, uploads: list[Upload], options: _Options) -> Explanations:
        """An unreadable file is a case with an error, as in the library."""
        with ExitStack() as files:
            paths = [files.enter_context(upload.as_file()) for upload in uploads]
            result = self._served.explain(paths, options.target, options.swap)
        named = (replace(case, name=upload.name) for case, upload in zip(result, uploads, strict=True))
        return replace(result, cases=tuple(named))

    def _look(self, pixels: Pixels) -> CloseUp:
        return self._explainer.look(pixels, sharp=False)

    def _fired(self, look: CloseUp, rules: RuleSet) -> Rule:
        state = self._explainer.state
        return rules[int(rules.fired(state.extractor.table(state.classifier, look.activations))[0])]

    def _mask(self, look: CloseUp, options: _Options) -> Any:
        (width, height), known = look.picture.size, [concept.id for concept in self._explainer.concepts]
        mask = np.zeros((height, width), bool)
        for concept in dict.fromkeys(options.concepts):
            if concept not in known:
                raise ElsewiseError(f"There is no concept {concept!r}. {suggest(concept, known)}")
            mask |= look.region(concept)
        for left, top, right, bottom in options.boxes:
            mask[round(top * height) : round(bottom * height), round(left * width) : round(right * width)] = (
                True
            )
        return mask

    def _outcome(self, target: Any) -> Outcome:
        return self._explainer.state.classifier.scores.outcome_for(target, self._served.threshold)

    def _voice(self, target: Any) -> Voice:
        return Voice.of(Goal.of(self._outcome(target), target), Wording())

    def _scored(self, probabilities: Any, options: _Options) -> tuple[Any, float]:
        outcome = self._outcome(options.target)
        outputs = outcome.outputs(
            self._explainer.state.classifier.scores.judged(probabilities[None], outcome)
        )
        return outcome.label(outputs.decisions[0]), float(outcome.shown(outputs)[0])
