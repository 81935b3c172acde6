"""Get to know a model on reference rows: what it returns, how it decides, and whether it repeats itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.errors import Argument, ElsewiseError
from elsewise.frames import Container
from elsewise.numeric import roundest
from elsewise.outcome import class_positions
from elsewise.readout import (
    OutputChoice,
    Readout,
    UnreadableOutput,
    are_probabilities,
    as_matrix,
    parse_choice,
    several,
)
from elsewise.tables.data.schema import Schema
from elsewise.tables.models.adapters import Adapter
from elsewise.tables.models.calls import NO_SCORE, Caller, Reply
from elsewise.tables.models.model import Model

# Finding each bad row takes calls, so a sample that trips the model is cut down.
_CAUTIOUS_SAMPLE, _SIGN_OF_LIFE = 256, 32
# So many rows of each kind show whether a model's label is its likeliest class. Answers are asked anyway.
_ASKED = 256
# Rounding differs with the size of a batch, and these sizes take different paths through a BLAS.
_REPEATS = 1, 2, 63
# A difference below this share of the scores' size is rounding, which is rarely seen at its worst.
_ROUNDING, _ROUNDING_ROOM = 1e-4, 16
# Otherwise the model is random. The largest difference among this many rows is about four standard
# deviations, and an answer needs over five, since the search picks the luckiest of hundreds of draws.
_NOISY_ROWS, _NOISE_ROOM = 256, 1.3
# More room than this share of the scores' range would leave few answers.
_MOST_NOISE = 0.25
# Scores explain a model's labels if the largest is its label at least this often.
_AGREEMENT = 0.5
# Real logits rarely lead by this much. Two amounts, such as prices, often do.
_IMPLAUSIBLE_LEAD = 40


def probe(
    adapter: Adapter,
    container: Container,
    schema: Schema,
    sample: pd.DataFrame,
    classes: Sequence[Any] | None,
    output: OutputChoice,
) -> Model:
    picks, stated = parse_choice(output)
    caller = Caller(adapter.score, None, picks, container, schema)
    sample, reply = _first_call(caller, sample)
    scored = sample.iloc[reply.answered]
    caller = replace(caller, canary=scored[~pd.isna(reply.scores).any(axis=1)].head(2))
    if adapter.predict and stated != "amount":
        adapter, caller, reply = _with_predict(adapter, caller, reply, scored)
    labels = _own_labels(adapter, picks, reply)
    known = stated or adapter.meaning
    if reply.labels is not None:
        if labels is None:
            caller = replace(caller, score=caller.predict or caller.score, predict=None, picks=())
            reply, known = Reply(reply.answered, reply.labels[:, None]), "labels"
            adapter = replace(adapter, halves=None)
        elif known is None and not are_probabilities(reply.scores):
            known = "margins"
    readout = Readout.of(reply.scores, known=known, classes=classes, labels=labels, network=adapter.network)
    if readout.meaning == "logits" and known is None and classes is None:
        _check_logits(reply.scores)
    model = _with_cutoff(Model(adapter, caller, readout, sample, reply))
    return _with_noise(model)


def _first_call(caller: Caller, sample: pd.DataFrame) -> tuple[pd.DataFrame, Reply]:
    try:
        reply = caller.whole(sample)
    except UnreadableOutput:
        raise
    except Exception:
        reply = caller(sample.head(_SIGN_OF_LIFE))
        if len(reply.answered):
            reply = caller(sample := sample.head(_CAUTIOUS_SAMPLE))
    if pd.isna(reply.scores).any(axis=1).all():
        raise ElsewiseError(
            f"The reference data cannot be scored: {next(iter(reply.errors.values()), NO_SCORE)}. "
            "Give a fitted model and the columns that it was fitted on, without the label.",
            parameter="data",
        )
    if len(reply.answered) == reply.scores.shape[1]:
        # A square output could be the wrong way round, which one more row shows.
        caller.whole(sample.iloc[[*reply.answered, reply.answered[0]]])
    return sample, reply


def _with_predict(
    adapter: Adapter, caller: Caller, reply: Reply, scored: pd.DataFrame
) -> tuple[Adapter, Caller, Reply]:
    """Add the model's own labels, if they are labels and belong to the output that was picked."""
    predict, picks = adapter.predict, caller.picks
    assert predict
    said = _said(adapter, replace(caller, predict=predict), reply, scored)
    places = [pick for pick in picks if str(pick).isdigit()]
    if said.shape[1] > 1 and not places:
        raise several("labels", range(said.shape[1]))
    column = int(places[0]) if said.shape[1] > 1 else 0
    labels = said[:, column]
    one_of_many = bool(places) and said.shape[1] == 1
    if one_of_many or (labels.dtype.kind == "f" and (labels % 1 > 0).any()):
        return replace(adapter, labels=None if one_of_many else adapter.labels), caller, reply
    if said.shape[1] > 1:
        nested = adapter.labels is not None and np.ndim(adapter.labels[column]) > 0
        adapter = replace(adapter, labels=adapter.labels[column] if nested else [0, 1])
    caller = replace(caller, predict=lambda table: as_matrix(predict(table), _length(table))[0][:, column])
    return adapter, caller, replace(reply, labels=labels)


def _said(adapter: Adapter, caller: Caller, reply: Reply, scored: pd.DataFrame) -> np.ndarray:
    """Rows x outputs. If the first rows and the closest calls get their likeliest class, so do the rest."""

    def predicted(rows: pd.DataFrame) -> np.ndarray:
        assert caller.predict
        return as_matrix(caller.predict(caller.table(rows)), len(rows))[0]

    classes, scores = adapter.labels, reply.scores
    is_single = isinstance(classes, np.ndarray) and classes.shape == scores.shape[1:]
    if adapter.plain and is_single and len(scored) > 4 * _ASKED:
        lead = np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1)
        asked = np.append(np.arange(_ASKED), np.argsort(lead, kind="stable")[:_ASKED])
        likeliest = classes[scores.argmax(axis=1), None]
        if np.array_equal(predicted(scored.iloc[asked]), likeliest[asked]):
            return np.asarray(likeliest)
    return predicted(scored)


def _length(table: Any) -> int:
    return int(table.shape[0])


def _own_labels(adapter: Adapter, picks: Sequence[Any], reply: Reply) -> list[Any] | None:
    """What the model calls its scores' columns. None if it has no names, or its labels contradict them."""
    labels = reply.names if reply.scores.shape[1] > 1 else None
    if adapter.labels is not None:
        nested = np.ndim(adapter.labels[0]) > 0
        labels = np.asarray(
            adapter.labels[int(picks[0])] if nested and picks else adapter.labels, object
        ).tolist()
    if reply.labels is None:
        return labels
    scores = reply.scores.astype(float)
    scores = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
    for candidate in (labels, list(range(scores.shape[1])), _by_mean_score(scores, reply.labels)):
        if candidate is not None and len(candidate) == scores.shape[1]:
            positions = class_positions(reply.labels, candidate)
            if (positions >= 0).all() and _explains(scores, positions):
                return candidate
    return None


def _by_mean_score(scores: Floats, labels: np.ndarray) -> list[Any]:
    means = pd.DataFrame(scores).groupby(labels).mean()
    order = means[1] - means[0] if scores.shape[1] == 2 else means.idxmax(axis=1)
    return list(order.sort_values().index.tolist())


def _explains(scores: Floats, positions: Ints) -> bool:
    if scores.shape[1] > 2:
        return bool((scores.argmax(axis=1) == positions).mean() >= _AGREEMENT)
    lead, second = scores[:, 1] - scores[:, 0], positions == 1
    return bool(second.all() or not second.any() or np.nanmean(lead[second]) > np.nanmean(lead[~second]))


def _check_logits(scores: np.ndarray) -> None:
    if scores.shape[1] < 2:
        return
    lead = np.diff(np.sort(scores, axis=1)[:, -2:])
    if np.nanmedian(lead) > _IMPLAUSIBLE_LEAD or len(np.unique(scores.argmax(axis=1))) == 1:
        logits = " If they are the logits of rival classes, say ", Argument.given("output", "logits"), "."
        raise several("amounts", range(scores.shape[1]), logits)


def _with_cutoff(model: Model) -> Model:
    """Check the largest score against the model's own labels, and find where these really turn."""
    outcome = model.outcome()
    if not model.decides(outcome):
        return model
    outputs = model.sample_outputs(outcome)
    outputs = outputs[~outputs.failed]
    agrees = bool((outcome.decide(outputs.scores) == outputs.decisions).all())
    cutoff = None
    if outcome.cutoff is not None:
        score, second = outputs.scores[:, 1], outputs.decisions == 1
        low, high = score[~second].max(initial=-np.inf), score[second].min(initial=np.inf)
        stated = [cut for cut in model.adapter.cutoffs if not outcome.probabilities or 0 <= cut <= 1]
        cutoff = next((cut for cut in (*stated[:1], outcome.cutoff, *stated) if low <= cut <= high), None)
        if cutoff is None and -np.inf < low < high < np.inf:
            cutoff = float(roundest(low, high))
    usual = cutoff in (None, outcome.cutoff)
    return replace(
        model, follows_scores=agrees and usual and model.adapter.plain, cutoff=None if usual else cutoff
    )


def _with_noise(model: Model) -> Model:
    """How much room an answer needs, given how a row's score differs from one call to the next."""
    outcome = model.outcome()
    first = model.sample_outputs(outcome).scores

    def difference(size: int) -> float:
        rows = model.reply.answered[:size]
        again = model.call(model.sample.iloc[rows], outcome, asked=False)[0].scores
        return float(np.nanmax(np.abs(again - first[rows]), initial=0))

    largest = max(map(difference, _REPEATS))
    if largest <= _ROUNDING * np.nanmax(np.abs(first)):
        return replace(model, noise=_ROUNDING_ROOM * largest)
    largest = max(largest, difference(_NOISY_ROWS))
    if _NOISE_ROOM * largest > _MOST_NOISE * (np.nanmax(first) - np.nanmin(first)):
        raise ElsewiseError(
            f"The model is not repeatable: a row's output differed by {largest:.2g} between two calls. "
            "Fix its seed, switch off dropout, or keep it from looking at the other rows of a batch."
        )
    return replace(model, noise=_NOISE_ROOM * largest, is_random=True)
