"""Faults planted in a set before a head is fitted to it: does the audit report them, and no more?"""

import tempfile
from io import BytesIO
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
import plain
import torch
from common import arguments, folder_of, labelled
from marks import SHAPES, marker
from PIL import Image, ImageEnhance, ImageFilter
from probes import drawn, patients, resnet_stages, with_head
from torch import nn

import elsewise as ew

SHARES = 0.1, 0.5, 0.2, 0.3
LEAST_RISE, TESTED = 0.15, 100


def compressed(picture):
    picture.save(file := BytesIO(), "JPEG", quality=15)
    return Image.open(file)


CUES = {
    "darker": lambda picture: ImageEnhance.Brightness(picture).enhance(0.5),
    "tinted": lambda picture: Image.blend(picture, Image.new("RGB", picture.size, "#00c060"), 0.25),
    "blurred": lambda picture: picture.filter(ImageFilter.GaussianBlur(1.2)),
    "compressed": compressed,
}


class Eager(nn.Module):
    """ResNet-18's pooled features, and the peaks of its third stage, by which a head soon learns a mark."""

    def __init__(self, stages):
        super().__init__()
        self.layer3, self.layer4 = stages

    def forward(self, batch):
        fine = self.layer3(batch)
        return torch.cat([fine.amax((2, 3)) / 3, self.layer4(fine).mean((2, 3))], dim=1)


def planted(paths, chosen, fault, folder):
    """The paths, with the chosen ones replaced by changed copies."""
    paths = paths.copy()
    for row in np.flatnonzero(chosen):
        picture, paths[row] = Image.open(paths[row]), folder.joinpath(*paths[row].parts[-2:])
        paths[row].parent.mkdir(parents=True, exist_ok=True)
        changed = fault(picture.convert("RGB"))
        changed.save(paths[row], quality="keep" if changed.format == "JPEG" else 90)
    return paths


def share_called(model, paths, label):
    with torch.inference_mode():
        said = [model(batch).argmax(1) for batch, _ in plain.loader(paths, np.zeros(len(paths)))]
    return float((torch.cat(said) == label).float().mean())


def run(name, fault, share, seed, args, folder, everywhere=False):
    """How far the fault raises false positives, the audit, and the F1 of each shortcut's files."""
    paths, targets, classes = labelled(folder_of(name, args))
    own, others = drawn(len(paths), 1200)
    random, label = np.random.default_rng(seed), seed % 2
    others = random.choice(others, args.count, replace=False)
    chosen = (random.random(len(paths)) < share) & ((targets == label) | everywhere)
    chosen &= np.isin(np.arange(len(paths)), [*own, *others])
    changed = planted(paths, chosen, fault, folder / "set")
    model = with_head(Eager(resnet_stages(None if args.timed else args.cache)), changed[own], targets[own], 1)
    negatives = paths[others[targets[others] != label][:TESTED]]
    faulty = planted(negatives, np.full(len(negatives), share > 0), fault, folder / "negatives")
    rise = share_called(model, faulty, label) - share_called(model, negatives, label)
    options = {"preprocess": plain.TRANSFORM, "classes": classes, "groups": patients(folder_of(name, args))}
    vision = ew.ImageExplainer(model, list(changed[others]), seed=seed, **options)
    start, audit = process_time(), vision.audit()
    seconds = process_time() - start
    if args.timed:
        start, _ = process_time(), plain.forward_pass(vision.model, changed[others], targets[others])
        print(f"  the audit took {seconds / (process_time() - start):.2f} plain passes")
    truth = set(map(str, changed[others][chosen[others]]))
    shortcuts = [set(finding.cases) for finding in audit.findings if finding.kind == "shortcut"]
    return rise, audit, [2 * len(truth & each) / (len(truth) + len(each)) for each in shortcuts]


def faults(kind, seed):
    """A name, the change, and the share of a class that gets it."""
    if kind == "cues":
        return [
            (name, change, (0.5, 0.9)[at % 2 != seed % 2]) for at, (name, change) in enumerate(CUES.items())
        ]
    if kind == "none":
        return [("nothing", None, 0), ("a tag on every class", marker("tag", seed % 2, seed), 0.2)]
    marks = [each for each in product(SHAPES, (False, True)) if each != ("border", True)]
    return [
        (
            f"{shape}, {'anywhere' if moves else 'fixed'}",
            marker(shape, moves, 100 * seed + at),
            SHARES[(at + seed) % 4],
        )
        for at, (shape, moves) in enumerate(marks)
    ]


def main():
    parser = arguments(__doc__, ["cats_dogs", "celeba", "chest_xray"])
    parser.add_argument("--kind", choices=["marks", "cues", "none"], default="marks")
    parser.add_argument("--count", type=int, default=600, help="images to audit")
    parser.add_argument("--timed", action="store_true", help="time the audit against a plain pass")
    args, results = parser.parse_args(), []
    for seed in args.seeds:
        for at, (title, fault, share) in enumerate(faults(args.kind, seed)):
            name = args.sets[(at + seed) % len(args.sets)]
            with tempfile.TemporaryDirectory() as folder:
                rise, audit, scores = run(name, fault, share, seed, args, Path(folder), args.kind == "none")
            print(f"{name}, seed {seed}, {title}, on {share:.0%}: rise {rise:.0%}, F1 {np.round(scores, 2)}")
            print("".join(f"  {finding}\n" for finding in audit.findings), end="", flush=True)
            results.append((rise, len(scores), max(scores, default=0)))
    rises, counts, scores = np.transpose(results)
    if args.kind == "none":
        print(f"== a shortcut is reported in {np.count_nonzero(counts)} of {len(counts)} runs")
        return
    scores = scores[rises >= LEAST_RISE]
    print(f"== {len(scores)} of {len(rises)} faults raise false positives by {LEAST_RISE:.0%}")
    print(f"== {np.sum(scores >= 0.8)} of those are reported with an F1 of 0.8; mean F1 {scores.mean():.2f}")


if __name__ == "__main__":
    main()
