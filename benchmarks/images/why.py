"""How often "why this image?" answers, how whole and steady the answers are, and Grad-CAM order beside it.

Write SET:CLASS to explain one class only. SET+CLASS puts a tag on 30% of that class in training, and explains
images of the other classes that the tag alone has flipped. `--peer` needs `grad-cam`.
"""

from io import BytesIO

import numpy as np
import pandas as pd
import torch
from common import arguments, folder_of
from PIL import Image, ImageDraw
from probes import BACKBONES, drawn, linear_probe
from scipy.ndimage import label

import elsewise as ew
from elsewise.images.counterfactuals.canvas import filled
from elsewise.images.data.pixels import Pixels

TRAINING, EXPLAINED, TAG = 900, 600, 18
SHIFTS = (0, 2), (-2, 0), (2, 2), (2, -2)
"""Down and across. None of them is among those that elsewise checks."""
AREAS = np.arange(0.02, 0.51, 0.02)


def tagged(path, random):
    picture, (left, top) = Image.open(path).convert("RGB"), random.integers(2, 126 - TAG, 2).tolist()
    pen = ImageDraw.Draw(picture)
    pen.rectangle((left, top, left + TAG - 1, top + TAG - 1), fill="white")
    pen.text((left + 3, top + 3), "R4", fill="black")
    return picture, np.s_[top : top + TAG, left : left + TAG]


def fine_tuned(folder, tag, args):
    """An explainer of a fine-tuned network, and images that neither has seen."""
    paths = np.random.default_rng(0).permutation(sorted(folder.glob("*/*.jpg"))).tolist()
    random, labels = np.random.default_rng(1), [path.parent.name for path in paths[:TRAINING]]
    images = [
        tagged(path, random)[0] if own == tag and random.random() < 0.3 else path
        for path, own in zip(paths, labels, strict=False)
    ]
    if not (saved := args.cache / (f"{folder.name}+{tag}" if tag else folder.name) / args.backbone).exists():
        size = Image.open(paths[0]).width
        ew.finetune(images, args.backbone, size=size, layers=2, epochs=4, labels=labels).save(saved)
    vision = ew.ImageExplainer(ew.load(saved), images[:EXPLAINED], labels=labels[:EXPLAINED])
    return vision, paths[-100:TRAINING:-1]


def probed(folder, backbone, args):
    model, paths, options = linear_probe(backbone, folder, EXPLAINED, args.cache)
    everything = sorted(folder.glob("*/*.jpg"))
    seen = {*np.concatenate(drawn(len(everything), EXPLAINED)).tolist()}
    order = np.random.default_rng(2).permutation(len(everything))
    return ew.ImageExplainer(model, paths, **options), [everything[row] for row in order if row not in seen]


def flipped_by_a_tag(vision, paths, tag, count):
    random, found = np.random.default_rng(2), []
    for path in (path for path in paths if path.parent.name != tag):
        picture, place = tagged(path, random)
        if vision.predict([picture])[0] == tag != vision.predict([path])[0]:
            found.append((picture, place))
        if len(found) == count:
            break
    return found


def figures(vision, picture, place, swap):
    result = vision.explain([picture], swap=swap)
    case, after = result[0], result.counterfactuals[0]
    row = {"found": bool(case.answers), "passes": case.model_rows}
    if place:
        row["covers the tag"] = bool(case.answers) and np.asarray(case.mask)[place].mean() >= 0.8
    if not case.answers:
        return row
    answer, mask = case.answers[0], np.asarray(case.mask)
    after.save(file := BytesIO(), "JPEG", quality=75)
    shifted = [Image.fromarray(np.roll(after, shift, (0, 1))) for shift in SHIFTS]
    holds = vision.predict([Image.open(file), *shifted]) == answer.outcome
    steady = {"JPEG": holds[0], "shift": holds[1:].mean()}
    row |= {"pieces": label(mask)[1], "area": answer.cost, "fragile": answer.fragile, **steady}
    return row | ({} if answer.fragile else {f"{name}, not fragile": share for name, share in steady.items()})


def in_grad_cam_order(vision, picture):
    """The least area that takes a network 1 log-odds beyond its cut-off, under the same fill."""
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    cnn, classifier = vision.model, vision.state.classifier
    batch = cnn.preprocess(picture)[None].requires_grad_()
    own = int(cnn(batch).argmax())
    with torch.enable_grad(), GradCAM(cnn, [cnn.kept]) as cam:
        heat = cam(batch, [ClassifierOutputTarget(own)])[0]
    rank = np.argsort(-heat.ravel(), kind="stable").argsort().reshape(heat.shape) / heat.size
    logits = np.log(classifier.probabilities([filled(Pixels(picture), rank < area) for area in AREAS]))
    enough = np.delete(logits, own, 1).max(1) - logits[:, own] >= 1
    return {
        "Grad-CAM finds": enough.any(),
        "Grad-CAM area": AREAS[enough.argmax()] if enough.any() else np.nan,
    }


def main():
    parser = arguments(__doc__, ["cats_dogs", "celeba", "chest_xray:normal", "chest_xray+pneumonia"], runs=1)
    parser.add_argument("--images", type=int, default=40)
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--probe", choices=BACKBONES, help="a linear head on this, and no fine-tuning")
    parser.add_argument("--swap", action="store_true")
    parser.add_argument("--peer", action="store_true")
    args = parser.parse_args()
    for entry in args.sets:
        (name, _, only), tag = entry.partition("+")[0].partition(":"), entry.partition("+")[2]
        folder = folder_of(name, args)
        vision, paths = probed(folder, args.probe, args) if args.probe else fine_tuned(folder, tag, args)
        paths = [path for path in paths if only in ("", path.parent.name)]
        plain = ((Image.open(path).convert("RGB"), None) for path in paths[: args.images])
        table = pd.DataFrame(
            figures(vision, picture, place, args.swap)
            | (in_grad_cam_order(vision, picture) if args.peer else {})
            for picture, place in (flipped_by_a_tag(vision, paths, tag, args.images) if tag else plain)
        ).astype(float)
        summary = {**table.mean(), **table.filter(like="area").median(), "most passes": table["passes"].max()}
        print(f"{entry}, {len(table)} images:", *(f"{k} {v:.3g};" for k, v in summary.items()), flush=True)


if __name__ == "__main__":
    main()
