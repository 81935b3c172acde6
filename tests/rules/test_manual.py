import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "rules.md"


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)), {})
    assert capsys.readouterr().out.startswith("These rules follow the model closely")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rules.html", "tree.png"]
