"""The `actions` command, from files to files."""

from pathlib import Path

from elsewise.app.commands import images, tables
from elsewise.app.commands.queues import rows_to_explain
from elsewise.app.commands.session import finish, parse_target, prepared, require_file, require_model
from elsewise.app.files.outputs import write
from elsewise.app.options import ActionOptions, OutputOptions, Setup
from elsewise.app.terminal import show
from elsewise.errors import ElsewiseError

_ENDINGS = (".html", ".json", ".csv", ".parquet", ".txt")


def actions_for_files(data: Path, setup: Setup, options: ActionOptions, output: OutputOptions) -> None:
    """Choose actions, print and write them."""
    require_file(output, "actions.csv")
    with prepared(setup, output, _ENDINGS, data) as model:
        require_model(model)
        if images.are_images(data, model, setup.files):
            raise ElsewiseError(f"Actions are for tables, and {data} holds images. Try `elsewise rules`.")
        explainer, queue = rows_to_explain(data, setup, model)
        cases, freeze = queue.whole(), tables.features_named(options.freeze, explainer)
        actions = explainer.actions(
            cases.rows, parse_target(options.target), count=options.count, freeze=freeze, names=cases.names
        )
    texts = {"html": actions.to_html, "json": actions.to_json, "txt": actions.to_text}
    for path in output.files:
        write(path, lambda: cases.beside(actions.counterfactuals, actions.to_frame()), **texts)
    finish(explainer, output)
    show(actions.to_json() if output.json else actions)
