"""Rules and their report, beside one plain forward pass over the same files, and beside CRAFT.

`--model imagenet` is a ResNet-18 by its name, with its 1,000 classes at 224 px. `--megapixels` enlarges the
files first. `--cpu-time` serves on a busy machine, with one thread.
"""

import subprocess
import sys
import time
import warnings
from collections import OrderedDict
from contextlib import nullcontext
from types import ModuleType
from unittest.mock import patch

import numpy as np
import plain
import timm
import torch
from common import arguments, folder_of, labelled
from PIL import Image
from probes import drawn, resnet_stages, trunk, with_head
from torch import nn

import elsewise as ew
from elsewise import progress
from elsewise.images.data import preprocessing
from elsewise.images.explainer import ImageExplainer
from elsewise.images.models import hub

CLOCK = time.perf_counter


def timed(job):
    start = CLOCK()
    made = job()
    return made, CLOCK() - start


def forward(model, paths, targets, args):
    yield "one plain forward pass", timed(lambda: plain.forward_pass(model, paths, targets))[1]


def announced(title, total):
    print(f"  {title}", file=sys.stderr, flush=True)
    return nullcontext(lambda units: None)


def library(model, paths, targets, args):
    """The explainer is made once, and its time counts in both lines."""
    passes = []
    with (
        model.register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0]))),
        patch.object(preprocessing, "decode", wraps=preprocessing.decode) as decode,
        progress.shown_by(announced),
    ):
        vision, making = timed(lambda: ImageExplainer(model, list(paths), preprocess=plain.TRANSFORM))
        _, reporting = timed(lambda: vision.rules().to_html(args.cache / "speed.html"))
        yield (
            f"rules, evidence and report ({sum(passes)} passes, {decode.call_count} decoded)",
            making + reporting,
        )
        rules, ruling = timed(lambda: vision.rules(evidence=False))
        yield f"rules with evidence=False (fidelity {rules.fidelity:.1%})", making + ruling


def command(model, paths, targets, args):
    """From the start of Python to the written report."""
    torch.save(model, file := args.cache / "speed.pt")
    (manifest := args.cache / "speed.csv").write_text(
        "\n".join(["path", *(str(p.absolute()) for p in paths)])
    )
    words = ["rules", manifest, "--model", file, "--trust", "--size", "128", "--out", args.cache / "cli.html"]
    line = [sys.executable, "-m", ew.__name__, *words]
    yield "`elsewise rules` with evidence and report", timed(lambda: subprocess.run(line, check=True))[1]


def craft(model, paths, targets, args):
    """As its authors use it: concepts and their importance for each class, from that class's images."""
    # Its torch version imports TensorFlow for a sampler that it does not use.
    with patch.dict(sys.modules, tensorflow=ModuleType("tensorflow")):
        from craft.craft_torch import Craft

    def concepts():
        for label in np.unique(targets).tolist():
            own = targets == label
            inputs = torch.cat([batch for batch, _ in plain.loader(paths[own], targets[own])])
            extractor = Craft(
                model[0][:-2],
                nn.Sequential(*model[0][-2:], model[1]),
                number_of_concepts=4,
                batch_size=4,
                device="cpu",
            )
            extractor.fit(inputs)
            extractor.estimate_importance(inputs, label)

    with warnings.catch_warnings(action="ignore"):
        yield "CRAFT, concepts and importance", timed(concepts)[1]


CONTESTANTS = {job.__name__: job for job in (forward, library, command, craft)}


def model_for(paths, targets, args):
    """A network with a linear head for the set, all of whose layers run every time."""
    if args.model == "imagenet":
        model = hub.fetch("resnet18.a1_in1k")
        plain.TRANSFORM = hub.own_transform(model)
        return model
    own = drawn(len(paths), 1)[0]
    head = with_head(trunk(args.model, args.cache), paths[own], targets[own]).head
    if args.model == "vgg16":
        stages = {"features": timm.create_model("vgg16.tv_in1k", pretrained=True).features[:-1]}
    else:
        stages = dict(zip(("layer3", "layer4"), resnet_stages(None), strict=True))
    features = nn.Sequential(OrderedDict(**stages, pool=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten()))
    return nn.Sequential(features, head).eval()


def enlarged(path, args):
    """With grain, so that it takes as long to decode as a photograph does."""
    file = args.cache / f"{args.megapixels}-megapixels" / path.parent.name / path.name
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        unit = round((args.megapixels * 1e6 / 12) ** 0.5)
        picture = Image.open(path).convert("RGB").resize((4 * unit, 3 * unit), Image.Resampling.BILINEAR)
        grain = np.random.default_rng(0).integers(0, 16, (3 * unit, 4 * unit, 1), np.uint8)
        Image.fromarray(np.minimum(picture, 239) + grain).save(file, quality=90)
    return file


def main():
    global CLOCK
    parser = arguments(__doc__, ["cats_dogs"], runs=1)
    parser.add_argument("--count", type=int, default=6000)
    parser.add_argument("--model", choices=["vgg16", "resnet18", "imagenet"], default="vgg16")
    parser.add_argument("--megapixels", type=int)
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=["forward", "library"])
    args = parser.parse_args()
    CLOCK = time.process_time if args.cpu_time else time.perf_counter
    for name in args.sets:
        paths, targets, _ = labelled(folder_of(name, args))
        model, baseline = model_for(paths, targets, args), None
        chosen = np.random.default_rng(1).permutation(len(paths)) < args.count
        paths = np.array([enlarged(path, args) if args.megapixels else path for path in paths[chosen]])
        print(f"{name}: {len(paths)} images, {torch.get_num_threads()} threads", flush=True)
        for contestant in args.contestants:
            for title, seconds in CONTESTANTS[contestant](model, paths, targets[chosen], args):
                baseline = seconds if contestant == "forward" else baseline
                ratio = f"{seconds / baseline:5.2f}x" if baseline else ""
                print(f"{seconds:7.1f} s {ratio}  {title}", flush=True)


if __name__ == "__main__":
    main()
