"""The `rules` command, from files to files."""

from typing import Any

from elsewise.app.commands import images, tables
from elsewise.app.commands.session import FORMATS, Explainer, finish, prepared, require_file, require_model
from elsewise.app.files.outputs import write
from elsewise.app.options import OutputOptions, RuleOptions, Setup
from elsewise.app.terminal import remark, show
from elsewise.errors import ElsewiseError
from elsewise.results.rules import RuleSet
from elsewise.results.shares import percent
from elsewise.rules.learner import check_size


def rules_for_files(setup: Setup, options: RuleOptions, output: OutputOptions) -> bool:
    """Fit rules, print and write them. False if they fall short of the fidelity asked for."""
    check_size(1 if options.max_depth is None else options.max_depth, options.max_rules)
    least = options.min_fidelity
    if least is not None and not 0 <= least <= 1:
        raise ElsewiseError(f"--min-fidelity {least:g} is no share. Give one from 0 to 1, such as 0.9.")
    require_file(output, "rules.html")
    with prepared(setup, output, (*FORMATS, ".sql", ".txt"), setup.reference) as model:
        explainer, rules = _fitted(setup, options, model)
    texts = {"html": rules.to_html, "json": rules.to_json, "sql": rules.to_sql, "txt": rules.to_text}
    for path in output.files:
        write(path, rules.to_frame, **texts)
    finish(explainer, output)
    show(rules.to_json() if output.json else rules)
    if least is not None and not rules.fidelity >= least:
        remark(f"Fidelity is {percent(rules.fidelity, 1)}, below the {percent(least, 1)} of --min-fidelity.")
        return False
    return True


def _fitted(setup: Setup, options: RuleOptions, model: Any) -> tuple[Explainer, RuleSet]:
    given = {"form": options.form, "max_depth": options.max_depth, "max_rules": options.max_rules}
    size: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if images.are_images(setup.reference, model, setup.files):
        vision = images.build(setup, model, options.backbone, options.method)
        return vision, vision.rules(**size, evidence=options.evidence)
    require_model(model)
    # The report names examples by their ID or their row in the file, so the explainer must see them all.
    explainer, table = tables.build(setup, model, every_row=True)
    labels = tables.true_labels(explainer, table, setup)
    return explainer, explainer.rules(**size, labels=labels)
