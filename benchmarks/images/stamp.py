"""A 13 px stamp (1% of the image) anywhere, which a fully trained ResNet-18 reads: is it in its region?"""

import numpy as np
import timm
import torch
from common import PREPROCESS, arguments, folder_of, labelled
from PIL import Image

import elsewise as ew

SIDE, TRAINED, EXPLAINED, CHECKED, EPOCHS = 13, 256, 240, 60, 3
CLASSES = "clean", "stamped"


def stamped(path, random):
    """The picture with a stamp, and where the stamp is."""
    picture, (left, top) = Image.open(path).convert("RGB"), random.integers(128 - SIDE, size=2).tolist()
    picture.paste("white", (left, top, left + SIDE, top + SIDE))
    picture.paste("black", (left + 3, top + 3, left + SIDE - 3, top + SIDE - 3))
    return picture, np.s_[top : top + SIDE, left : left + SIDE]


def half_stamped(paths, random):
    return [
        stamped(path, random)[0] if at % 2 else Image.open(path).convert("RGB")
        for at, path in enumerate(paths)
    ]


def trained(pictures):
    """Every layer learns."""
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=2)
    inputs, targets = torch.stack(list(map(PREPROCESS, pictures))), torch.arange(len(pictures)) % 2
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(inputs)).split(16):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs[rows]), targets[rows]).backward()
            optimiser.step()
    return model.eval()


def run(paths, seed):
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    own, others, new = np.split(random.permutation(paths), [TRAINED, TRAINED + EXPLAINED])
    model, pictures = trained(half_stamped(own, random)), half_stamped(others, random)
    vision = ew.ImageExplainer(model, pictures, preprocess=PREPROCESS, classes=CLASSES, seed=seed)
    checked = [stamped(path, random) for path in new[:CHECKED]]
    read = vision.predict([picture for picture, _ in checked]) == "stamped"
    regions = [(vision.look(picture).region("c1"), at) for picture, at in checked]
    held, area = np.array([(region[at].mean() >= 0.8, region.mean()) for region, at in regions])[read].T
    print(f"{vision}\n{vision.rules(evidence=False)}")
    return f"read in {read.sum()}, in the first concept's region in {held.sum():.0f}, area {area.mean():.1%}"


def main():
    args = arguments(__doc__, ["cats_dogs", "chest_xray"]).parse_args()
    for name in args.sets:
        for seed in args.seeds:
            print(f"== {name}, seed {seed}: {run(labelled(folder_of(name, args))[0], seed)}", flush=True)


if __name__ == "__main__":
    main()
