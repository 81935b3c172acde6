"""Image counterfactuals against hiding in Grad-CAM order, LIME order and random order.

Every method gets the same CNN, the same two fills and the same cap on the area. A flip counts if it holds
under both fills. Needs `grad-cam` and `lime`.

Usage: python benchmarks/counterfactuals/hiding.py IMAGES [--sets ...] [--images 40] [--backbone NAME]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cases import cache
from lime.lime_image import LimeImageExplainer
from PIL import Image
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from skimage.segmentation import slic

import elsewise as ew
from elsewise.images.models.occlusion import FILLS, hide

MOST_AREA, PASSES, TRAINING = 0.5, 300, 1600
STEPS = np.arange(0.01, MOST_AREA + 0.005, 0.01)


def prepared(folder: Path, backbone: str, store: Path) -> tuple:
    """A fine-tuned CNN, its explainer, and images that neither has seen."""
    paths = np.random.default_rng(0).permutation(sorted(folder.glob("*/*.jpg"))).tolist()
    saved = store / f"{folder.name}-{backbone}"
    if not (saved / "explainer").exists():
        cnn = ew.finetune(paths[:TRAINING], backbone, size=128, layers=2)
        cnn.save(saved / "cnn")
        ew.ImageExplainer(cnn, paths[:TRAINING]).save(saved / "explainer")
    cnn = ew.load(saved / "cnn")
    return cnn, ew.load(saved / "explainer", model=cnn), paths[TRAINING:]


def first_flip(vision, pixels: np.ndarray, masks) -> float:
    """The area of the first of the growing masks that flips the CNN under both fills."""
    own = vision.predict([Image.fromarray(pixels)])[0]
    masks = [mask for mask in masks if mask.mean() <= MOST_AREA]
    for start in range(0, len(masks), 8):
        left = masks[start : start + 8]
        for fill in FILLS:
            labels = vision.predict([Image.fromarray(hide(pixels, mask, fill)) for mask in left])
            left = [mask for mask, label in zip(left, labels, strict=True) if label != own]
        if left:
            return left[0].mean()
    return np.nan


def by_grad_cam(cnn, vision, pixels: np.ndarray) -> list:
    batch = cnn.preprocess(Image.fromarray(pixels))[None].requires_grad_()
    own = ClassifierOutputTarget(int(cnn(batch).argmax()))
    with torch.enable_grad(), GradCAM(cnn, [cnn.get_submodule(vision.layer)]) as cam:
        heat = cam(batch, [own])[0]
    rank = np.argsort(-heat.ravel(), kind="stable").argsort().reshape(heat.shape) / heat.size
    return [rank < step for step in STEPS]


def by_lime(cnn, vision, pixels: np.ndarray) -> list:
    def probabilities(batch):
        return vision.state.classifier.probabilities([Image.fromarray(one) for one in batch])

    lime = LimeImageExplainer(random_state=0).explain_instance(
        pixels,
        probabilities,
        hide_color=pixels.mean(axis=(0, 1)),
        top_labels=1,
        num_samples=PASSES,
        batch_size=50,
        segmentation_fn=segments,
    )
    weights = sorted(lime.local_exp[lime.top_labels[0]], key=lambda pair: -pair[1])
    return growing(lime.segments, [segment for segment, _ in weights])


def by_chance(cnn, vision, pixels: np.ndarray) -> list:
    labels = segments(pixels)
    return growing(labels, np.random.default_rng(int(pixels.sum())).permutation(labels.max() + 1))


def segments(pixels: np.ndarray) -> np.ndarray:
    """About 80 patches: few enough for LIME to fit from its passes, and finer than its default."""
    return slic(pixels, 80, compactness=30, sigma=1, start_label=0)


def growing(labels: np.ndarray, order) -> list:
    return [np.isin(labels, order[:count]) for count in range(1, len(order) + 1)]


@cache(ignore=["cnn", "vision"])
def baselines(path: Path, backbone: str, cnn, vision) -> dict:
    pixels = np.asarray(Image.open(path).convert("RGB"))
    orders = {"Grad-CAM": by_grad_cam, "LIME": by_lime, "random": by_chance}
    return {name: first_flip(vision, pixels, order(cnn, vision, pixels)) for name, order in orders.items()}


def compare(cnn, vision, paths: list, backbone: str) -> pd.DataFrame:
    result = vision.explain(paths, passes=PASSES, max_area=MOST_AREA)
    areas = pd.DataFrame([baselines(path, backbone, cnn, vision) for path in paths])
    areas.insert(0, "elsewise", result.to_frame()["cost"].to_numpy(float))
    print(f"most forward passes for an image: {max(case.model_rows for case in result)}")
    ours = {name: areas["elsewise"][areas[name].notna() & areas["elsewise"].notna()] for name in areas}
    return pd.DataFrame(
        {
            "flips %": 100 * areas.notna().mean(),
            "median area %": 100 * areas.median(),
            "elsewise's area / its area, where both flip": {
                n: o.sum() / areas[n][o.index].sum() for n, o in ours.items()
            },
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds <set>/<class>/*.jpg")
    parser.add_argument("--sets", nargs="+", default=["cats_dogs", "celeba", "flowers"])
    parser.add_argument("--images", type=int, default=40)
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--store", type=Path, default=Path.home() / ".cache" / "elsewise-benchmarks")
    options = parser.parse_args()
    for name in options.sets:
        cnn, vision, unseen = prepared(options.data / name, options.backbone, options.store)
        print(
            name,
            compare(cnn, vision, unseen[: options.images], options.backbone).round(2).to_string(),
            sep="\n",
        )


if __name__ == "__main__":
    main()
