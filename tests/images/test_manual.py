"""The examples in the guides for images run as they are printed. Only the downloads are stood in for."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import elsewise as ew

from . import planted

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.fixture
def without_downloads(monkeypatch):
    create = timm.create_model

    def tiny(name, pretrained):
        torch.manual_seed(0)
        return create("test_resnet", zero_init_last=False)

    def first_word(pictures, words):
        return np.tile(-np.arange(len(words), dtype=float), (len(pictures), 1))

    monkeypatch.setattr(timm, "create_model", tiny)
    monkeypatch.setitem(ew.ImageExplainer.name_concepts.__kwdefaults__, "match", first_word)


def test_the_guide_to_images_runs(without_downloads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [Path("photos", ["reject", "accept"][number % 2], f"{number}.png") for number in range(24)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        planted.scene(number, [([planted.RED, planted.BLUE][number % 2], number, 9, 36)]).save(path)
    planted.scene(99, [(planted.RED, 5, 9, 36)]).save("part.jpg")
    model = planted.RedDetector().eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 64, 64),), "model.onnx", verbose=False)
    names = {"paths": paths, "new_paths": paths[:2], "my_module": model, "my_transform": planted.PREPROCESS}
    exec(examples("images.md"), names)
    assert "</html>" in Path("rules.html").read_text()
    assert list(names["vision"].predict(paths[:2])) == list(ew.load("cnn").classes[::-1])


def test_the_guide_to_counterfactuals_runs(vision, paths, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(examples("image-counterfactuals.md"), {"vision": vision, "new_paths": paths[:1]})
    assert 'hidden, this is "clean"' in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"after.png", "why.html"}


def test_the_walk_through_finds_the_tag(without_downloads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ew, "finetune", partial(ew.finetune, size=64, layers=1, epochs=2))
    monkeypatch.setattr("elsewise.images.concepts.class_maps._STEPS", 30)
    exec(examples("walkthroughs/shortcuts.md"), made := {})
    with_tag = {
        str(path) for path in Path("parts").glob("*/*") if Image.open(path).getpixel((6, 146))[0] > 150
    }
    assert set(made["tagged"]) == with_tag
    assert made["audit"].findings[0].text.startswith("A mark at the bottom left")
    assert "A mark at the bottom left" in " ".join(str(made["again"]).split())
