import json
from argparse import Namespace
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

import elsewise as ew
from elsewise.app.demo.parts import write_parts
from elsewise.app.files.models import load_model

from ...images import planted
from ...images.regions.test_names import by_colour
from ..serving import serving

MODEL = "--model red_net:model --size 64 --mean 0,0,0 --std 1 1 1"


@pytest.fixture
def photos(run, monkeypatch):
    monkeypatch.setattr("elsewise.images.concepts.class_maps._STEPS", 60)
    source = Path(planted.__file__).read_text()
    Path("red_net.py").write_text(f"{source}\nmodel = RedDetector()\n")
    return planted.write(Path("photos"), 60)


def test_rules_from_a_spreadsheets_manifest_with_names(run, photos):
    manifest = pd.DataFrame(
        {"File": [path.name for path in photos], "Label": [p.parent.name for p in photos]}
    )
    Path("photos/list.csv").write_text("Inspection;\n" + manifest.to_csv(index=False, sep=";"), "utf-8-sig")
    Path("names.toml").write_text('[concepts]\nc1 = "red mark"\n[zones]\nrim = [0, 0, 1, 0.2]')
    done = run(f"rules photos/list.csv {MODEL} --names names.toml --no-evidence --out rules.html")
    assert done.status == 0, done.err
    assert 'IF "red mark" is present THEN marked' in done.out
    assert "the rules are right on 100.0%" in done.out
    Path("names.toml").write_text('[concept]\nc1 = "red mark"')
    assert "[concepts]" in run(f"rules photos {MODEL} --names names.toml").err


def test_explain_and_serve_an_image(run, photos, tmp_path):
    done = run(f"explain {photos[0]} --reference photos {MODEL} --out why.csv --json --save saved")
    (case,) = json.loads(done.out)["cases"]
    assert (case["outcome"], case["answers"][0]["outcome"]) == ("marked", "clean")
    assert pd.read_csv("why.csv").image.tolist() == ["marked/0000.png"]
    with serving(tmp_path, "--model red_net:model") as client:
        (served,) = client.post("/explain", files={"image": photos[0].read_bytes()}).json()["cases"]
        refused = client.post("/explain", files={"image": b"no picture"})
    assert served["answers"] == case["answers"]
    after = Image.open(BytesIO(b64decode(served["counterfactual"].partition(",")[2])))
    assert planted.RedDetector()(planted.PREPROCESS(after)[None]).argmax() == 0
    assert (refused.status_code, "no readable image" in refused.text) == (422, True)
    assert "is for tables" in run(f"explain photos {MODEL} --count 2").err


def test_names_are_suggested_from_the_users_words(run, photos, monkeypatch):
    monkeypatch.setattr(ew.ImageExplainer.name_concepts, "__kwdefaults__", {"match": by_colour})
    done = run(f"rules photos {MODEL} --no-evidence --words red,blue")
    assert 'IF "red" is present' in done.out
    assert "Suggested names" in done.out


def test_a_swap_is_asked_for(run, photos):
    job = f"explain {photos[1]} --reference photos {MODEL}"
    assert "cannot add what is missing" in run(job).out
    assert "taken from marked/" in run(f"{job} --swap").out


def test_train_then_use_the_folder_as_a_model(run, photos, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: create(name, pretrained=False))
    assert run("train photos --out cnn --backbone test_resnet --size 64 --layers 1 --epochs 1").status == 0
    assert load_model("cnn").classes == ew.load("cnn").classes == planted.CLASSES
    assert "as --reference" in run(f"explain {photos[0]} --model cnn").err
    run(f"explain {photos[0]} --model cnn --reference photos --save saved --out first.json")
    assert run(f"explain {photos[0]} --model saved --json").out.strip() == Path("first.json").read_text()
    done = run("train photos/clean --out other --backbone test_resnet")
    assert (done.status, "one subfolder per class" in done.err, Path("other").exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["mine.safetensors", "mine.pt"])
def test_a_timm_architecture_with_weights(tmp_path, name):
    model = timm.create_model("test_resnet", num_classes=3, in_chans=1).eval()
    (torch.save if name.endswith(".pt") else save_file)(model.state_dict(), tmp_path / name)
    batch = torch.linspace(0, 1, 64 * 64).reshape(1, 1, 64, 64)
    assert torch.equal(load_model("test_resnet", weights=tmp_path / name)(batch), model(batch))
    with pytest.raises(ew.ElsewiseError, match="does not hold weights for resnet18"):
        load_model("resnet18", weights=tmp_path / name)


def test_the_demos_parts_are_rejected_for_their_defects(tmp_path):
    defects = write_parts(tmp_path, 4)
    assert [(path.parent.name, defect) for path, defect in defects.items()] == [
        ("accept", None),
        ("reject", "crack"),
        ("accept", None),
        ("reject", "rust"),
    ]


def test_a_checkpoint_from_timms_training_script_gives_its_averaged_weights(tmp_path):
    last, averaged = (timm.create_model("test_resnet", num_classes=3).eval() for _ in range(2))
    torch.nn.init.normal_(averaged.fc.weight)
    weights = {f"module.{name}": tensor for name, tensor in averaged.state_dict().items()}
    saved = {
        "epoch": 9,
        "args": Namespace(lr=0.1),
        "state_dict": last.state_dict(),
        "state_dict_ema": weights,
    }
    torch.save(saved, tmp_path / "model_best.pth.tar")
    batch = torch.rand(1, 3, 64, 64)
    assert torch.equal(
        load_model("test_resnet", weights=tmp_path / "model_best.pth.tar")(batch), averaged(batch)
    )


def test_images_in_parts_resume_and_match_one_file(run, photos):
    planted.write(Path("new"), 3)
    job = f"explain new {MODEL} --reference photos"
    run(f"{job} --out whole.parquet")
    assert run(f"{job} --out why/ --part-size 2").status == 0
    Path("why/part-0000000.parquet").unlink()
    assert "already holds 1 of 3 images" in run(f"{job} --out why/ --part-size 2").err
    assert pd.read_parquet("why").astype(object).equals(pd.read_parquet("whole.parquet").astype(object))
    planted.scene(99).save("new/clean/0001.png")
    assert "another input" in run(f"{job} --out why/ --part-size 2").err


def test_images_are_measured_on_a_cluster_as_they_are_here(run, photos):
    distributed, job = pytest.importorskip("distributed"), f"rules photos {MODEL} --no-evidence --json"
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        there = run(f"{job} --cluster {cluster.scheduler_address}")
        assert any(name.startswith("elsewise") for name in cluster.scheduler.task_prefixes)
    assert json.loads(there.out) == json.loads(run(job).out)


def test_an_audit_of_images_fails_a_job_on_a_shortcut(run, photos):
    for path in photos:
        is_tagged = path.parent.name == "marked"
        planted.scene(int(path.stem), [(planted.RED, 3, 52, 8)] * is_tagged).save(path)
    pd.DataFrame({"file": [path.name for path in photos], "site": "north"}).to_csv("photos/about.csv")
    done = run(f"audit photos {MODEL} --by site --against red_net:model --out cases.csv --fail-on shortcut")
    assert (done.status, "A mark at the bottom left" in done.out) == (1, True), done.err
    assert set(pd.read_csv("cases.csv")["case"]) == set(map(str, photos[::2]))
