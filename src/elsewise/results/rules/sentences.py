"""A rule set in sentences: the verdict, and a line for each rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from elsewise.results.concepts import concept_lines
from elsewise.results.conditions import Condition, Label, Measurement
from elsewise.results.rules.evidence import UNLISTED, ClassEvidence, Closeness
from elsewise.results.shares import percent

if TYPE_CHECKING:
    from elsewise.results.rules.rule_set import Rule, RuleSet

Grade = Literal["good", "rough", "poor", "unproven"]

_HEADLINES: dict[Grade, str] = {
    "good": "These rules follow the model closely",
    "rough": "These rules are only a rough sketch of the model",
    "poor": "These rules fit the model poorly",
    "unproven": "These rules are unproven",
}
# With fewer cases, even a perfect score is within chance of one error in six.
_FEWEST_CASES = 20
# A class with under this many cases for each of the commonest is rare.
_RARE = 0.25
_WIDEST_ALIGNED = 80


@dataclass(frozen=True)
class Verdict:
    """How far a rule set can be trusted, and why."""

    grade: Grade
    reason: str

    @property
    def headline(self) -> str:
        return _HEADLINES[self.grade]

    def __str__(self) -> str:
        return f"{self.headline}: {self.reason}"


def verdict(rules: "RuleSet") -> Verdict:
    """Judge the rules against the baseline and class by class, since 99% can mean "always the majority"."""
    evidence = rules.evidence
    cases = f"{evidence.count:,} test {rules.noun}"
    if evidence.closeness:
        grade, reason = _judge_numbers(evidence.closeness, cases)
    else:
        grade, reason = _judge_classes(rules, cases)
    if evidence.count < _FEWEST_CASES and grade != "poor":
        return Verdict("unproven", f"{reason} That is too few to judge by.")
    return Verdict(grade, reason)


def _judge_numbers(closeness: Closeness, cases: str) -> tuple[Grade, str]:
    explained = closeness.explained
    return "good" if explained >= 0.85 else "rough" if explained >= 0.6 else "poor", (
        f"they explain {percent(max(explained, 0))} of the variance of its output on {cases}, and are off by "
        f"{amount(closeness.error)} on average; a constant is off by {amount(closeness.baseline_error)}."
    )


def _judge_classes(rules: "RuleSet", cases: str) -> tuple[Grade, str]:
    evidence = rules.evidence
    assert evidence.fidelity and evidence.baseline
    fidelity, baseline = evidence.fidelity.value, evidence.baseline.value
    reason = (
        f"they agree with it on {percent(fidelity, 1)} of {cases} (95% interval {evidence.fidelity.span()}); "
        f'always answering "{evidence.majority}" gives {percent(baseline, 1)}.'
    )
    if baseline == 1:
        return "unproven", f"{reason} No test case has another class."
    gain = (fidelity - baseline) / (1 - baseline)
    grade: Grade = "good" if fidelity >= 0.9 and gain >= 0.6 else "rough"
    if fidelity < 0.75 or gain < 0.3:
        grade = "poor"
    weakest = min(
        (each for each in evidence.classes if each.agreement.total), key=lambda c: c.agreement.value
    )
    if weakest.agreement.value < 0.7:
        caught = f"only {weakest.agreement}" if weakest.agreement.hits else "none"
        reason += f' They catch {caught} of what it calls "{weakest.label}".'
        grade = "rough" if grade == "good" else grade
    if (scarce := _scarce_class(rules)) and (
        grade == "good" or (grade == "rough" and len(evidence.classes) == 2)
    ):
        count = scarce.agreement.total
        return "unproven", f'{reason} It calls only {count} of them "{scarce.label}": too few to judge by.'
    return grade, reason


def _scarce_class(rules: "RuleSet") -> ClassEvidence | None:
    """A class with a rule and only a handful of cases, unless the others together are proof enough."""
    evidence = rules.evidence
    assert evidence.baseline
    ruled = [each for each in evidence.classes if each.label in rules.outcomes]
    rarest = min(ruled, key=lambda each: each.agreement.total)
    count, others = rarest.agreement.total, evidence.count - evidence.baseline.hits
    is_scarce = others < _FEWEST_CASES or count < min(_FEWEST_CASES, _RARE * evidence.baseline.hits)
    return rarest if is_scarce and evidence.count >= _FEWEST_CASES else None


def describe(rules: "RuleSet") -> str:
    """Any shortcut and the verdict first, so that neither can be overlooked."""
    remarks = "\n".join([*_accuracy(rules), *concept_lines(rules.concepts, rules.names)])
    parts = [
        *map(str, rules.shortcuts),
        "\n".join([str(rules.verdict), *rules.notes]),
        _listing(rules),
        remarks,
    ]
    return "\n\n".join(filter(None, parts))


def _listing(rules: "RuleSet") -> str:
    """A line for each rule where they are short, and otherwise a line for each condition."""
    indent, margin = (
        len(rules[-1].name) + 2,
        max(len(rule.keyword) for rule in rules if rule.line or len(rules) < 2),
    )
    texts = list(map(str, rules))
    if rules.lines:
        premises = [f"{rule.keyword:<{margin}} {premise(rule.line)}" for rule in rules]
        texts = [
            f"{text:<{max(map(len, premises))}} {'THEN' * bool(rule.line):<4} {outcome(rule.outcome)}"
            for text, rule in zip(premises, rules, strict=True)
        ]
    if (width := max(map(len, texts))) <= _WIDEST_ALIGNED:
        return "\n".join(
            f"{rule.name:<{indent}}{text:<{width}}   {support(rule, rules, 4)}"
            for rule, text in zip(rules, texts, strict=True)
        )

    def block(rule: "Rule") -> str:
        lines = [f"{word:<{max(margin, 4)}} {text}" for word, text in clauses(rule)]
        return f"{rule.name:<{indent}}" + ("\n" + " " * indent).join(lines) + f"   ({support(rule, rules)})"

    return "\n\n".join(map(block, rules))


def clauses(rule: "Rule") -> list[tuple[str, str]]:
    """A rule as keywords, each with the words that follow it. The last is the outcome."""
    conditions = [("AND" if at else rule.keyword, str(each)) for at, each in enumerate(rule.line)]
    return [*conditions, ("THEN" if rule.line else rule.keyword, outcome(rule.outcome))]


def support(rule: "Rule", rules: "RuleSet", width: int = 0) -> str:
    """How much of the held-out data a rule covers, and how well."""
    evidence = rule.evidence
    if not evidence.coverage.hits:
        return f"no test {rules.noun}"
    fit = f"agrees {evidence.agreement}" if evidence.error is None else f"off by {amount(evidence.error)}"
    caught = f", catches {evidence.caught} of {rule.outcome}" if gives_rare_class(rule, rules) else ""
    return f"{evidence.coverage!s:>{width}} of {rules.noun}, {fit}{caught}"


def gives_rare_class(rule: "Rule", rules: "RuleSet") -> bool:
    """Then the rule's share of all cases says little, and its share of that class is told too."""
    caught, baseline = rule.evidence.caught, rules.evidence.baseline
    return bool(caught and baseline and 0 < caught.total < _RARE * baseline.hits)


def _accuracy(rules: "RuleSet") -> list[str]:
    ours, models = rules.evidence.accuracy, rules.evidence.model_accuracy
    if not (ours and models):
        return []
    return [
        f"Against the true labels, the rules are right on {percent(ours.value, 1)} "
        f"and the model on {percent(models.value, 1)}."
    ]


def premise(conditions: Iterable[object]) -> str:
    return " AND ".join(map(str, conditions))


def record(rule: "Rule", in_list: bool) -> dict[str, Label | None]:
    """One rule as a row of plain values."""
    evidence = rule.evidence
    row: dict[str, Label | None] = {
        "rule": rule.name,
        **({"line": f"{rule.keyword} {premise(rule.line)}".strip()} if in_list else {}),
        "conditions": premise(rule.conditions),
        "outcome": rule.outcome,
        "cases": evidence.coverage.hits,
    }
    shares = {name: getattr(evidence, name) for name in ("coverage", "agreement", "accuracy", "caught")}
    for name, share in shares.items():
        figures = (share.value, *share.interval) if share and share.total else (None, None, None)
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))
    return row | {"mean_error": evidence.error}


def outcome(value: Label) -> str:
    """A class as it is, or a number with its thousands marked."""
    return f"{value:,}".removesuffix(".0") if isinstance(value, float) else str(value)


def amount(value: float) -> str:
    """A measured number, to three significant digits."""
    return outcome(float(f"{value:.3g}"))


def measured(measurement: Measurement, value: Label | None, conditions: Iterable[Condition]) -> str:
    """A case's value, with as few digits as keep it on its own side of every threshold."""
    if value is None:
        return "missing"
    if value == UNLISTED:
        return UNLISTED
    if value in measurement.codes:
        return f"code {value:g}"
    if measurement.categories is not None or isinstance(value, str):
        return measurement.category(value)
    tests = (each for each in conditions if each.feature == measurement.feature)
    cuts = {cut for each in tests for cut in (each.low, each.high) if cut is not None}
    for digits in range(2 if measurement.scale == 100 else 3, 18):
        short = float(f"{value:.{digits}g}") if abs(value) < 100 else round(value, digits - 3)
        if all((short > cut) == (value > cut) for cut in cuts):
            break
    return measurement.number(short)
