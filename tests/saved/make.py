"""Write the saved folders of the present format: `python -m tests.saved.make`. Earlier ones stay for good."""

import json
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import timm
import torch
from PIL import Image

import elsewise as ew
from elsewise import store
from elsewise.app.demo.listings import POLICY, make_listings
from elsewise.app.demo.parts import write_parts

from .subjects import GIVEN, RustDetector, answers, scam_score, to_tensor

SIZE = 64


def save_table(folder):
    rows = make_listings(400).drop(columns=["listing", "verdict"]).astype({"kind": "category"})
    policy = ew.Policy(**tomllib.loads(POLICY))
    table = ew.TableExplainer(
        scam_score, rows, policy=policy, seed=7, classes=["legit", "scam"], threshold=0.5
    )
    table.save(folder / "table")
    table.rules().to_json(folder / "rules.json")


def save_images(folder):
    # The pictures are held in memory, so that no path of this machine is saved.
    with TemporaryDirectory() as scratch:
        paths = list(write_parts(Path(scratch), 400))
        parts = [(Image.open(path).resize((SIZE, SIZE)), path.parent.name) for path in paths]
    pictures, labels = map(list, zip(*parts, strict=True))
    (folder / "pictures").mkdir()
    for number, picture in enumerate(pictures[:4]):
        picture.save(folder / f"pictures/{number}.png")

    network = ew.finetune(pictures, small_backbone(pictures, labels), size=SIZE, layers=1, labels=labels)
    network.save(folder / "network")
    vision = ew.ImageExplainer(network, pictures, labels=labels, n_concepts=3, zones={"top": (0, 0, 1, 0.5)})
    vision.rename({vision.concepts[0].id: "first"})
    vision.save(folder / "images")
    options = {"preprocess": to_tensor, "classes": ["accept", "reject"], "method": "contours"}
    ew.ImageExplainer(RustDetector(), pictures, **options).save(folder / "own-images")


def small_backbone(pictures, labels):
    """Half a megabyte of weights, trained here in place of a download."""
    torch.manual_seed(0)
    backbone = timm.create_model("lcnet_035", num_classes=2)
    mean, std = (torch.tensor(backbone.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    inputs = (torch.stack([to_tensor(picture) for picture in pictures]) - mean) / std
    targets = torch.tensor([label == "reject" for label in labels]).long()
    optimiser = torch.optim.Adam(backbone.parameters(), 0.002)
    for rows in torch.randint(len(inputs), (200, 32)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(backbone(inputs[rows]), targets[rows]).backward()
        optimiser.step()
    return backbone


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format-{store.FORMAT}")
    folder.mkdir()
    save_table(folder)
    save_images(folder)
    known = {name: answers(folder, name) for name in GIVEN}
    store.write_file(folder / "answers.json", json.dumps(known, indent=1) + "\n")
