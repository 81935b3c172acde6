"""Rules for a fine-tuned inspection model, and its regions against the true masks, beside Grad-CAM's."""

import cv2
import numpy as np
import torch
from common import arguments, folder_of
from PIL import Image

import elsewise as ew

SIDE, MARGIN, SOUND = 224, 8, "free"


def grad_cam(cnn, path):
    """On the last layer, for the network's own answer, cut at half of its peak."""
    maps = cnn.stages(cnn.preprocess(Image.open(path).convert("RGB"))[None]).detach().requires_grad_()
    [slopes] = torch.autograd.grad(cnn.head(cnn.kept(maps)).max(), maps)
    heat = (slopes.mean((2, 3), keepdim=True) * maps).sum(1)[0].relu().detach().numpy()
    return cv2.resize(heat, (SIDE, SIDE)) > heat.max() / 2


def true_mask(folder, path):
    mask = np.asarray(Image.open(folder / path.parent.name / f"{path.stem}.png").convert("L")) > 127
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5) <= MARGIN


def overlap(one, other):
    return (one & other).sum() / max((one | other).sum(), 1)


def overlaps(vision, path, truth):
    """The regions are those of the concepts for the network's answer, and none if all are absent."""
    answer, (rough, sharp) = vision.predict([path])[0], (vision.look(path, sharp=s) for s in (False, True))
    own = [concept.id for concept in vision.concepts if vision.favoured(concept.id) == answer]
    regions = [np.any([look.region(concept) for concept in own], axis=0) for look in (sharp, rough)]
    return [overlap(region, truth) for region in (*regions, grad_cam(vision.model, path))]


def main():
    parser = arguments(__doc__, ["tiles"])
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    args = parser.parse_args()
    folder, masks = folder_of("tiles", args), args.data / "tiles_masks"
    for seed in args.seeds:
        if not (saved := args.cache / f"tiles-{args.backbone}-{seed}").exists():
            cnn = ew.finetune(folder, args.backbone, size=SIDE, seed=seed)
            ew.ImageExplainer(cnn, folder, seed=seed).save(saved)
        vision = ew.load(saved)
        print(f"\nsplit {seed}: {vision.model}\n{vision}\n{vision.rules(evidence=False)}", flush=True)
        faulty = [path for path in vision.held_out if path.parent.name != SOUND]
        seen = [path for path, said in zip(faulty, vision.predict(faulty), strict=True) if said != SOUND]
        scores = np.mean([overlaps(vision, path, true_mask(masks, path)) for path in seen], axis=0)
        print(
            f"== IoU on {len(seen)} defects: ours {{:.2f}}, unsharpened {{:.2f}}, Grad-CAM {{:.2f}}".format(
                *scores
            )
        )


if __name__ == "__main__":
    main()
