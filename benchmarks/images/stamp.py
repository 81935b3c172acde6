"""A 14 px stamp (1.2% of the image) on chest X-rays: found when the CNN uses it, and in no rule when not."""

import numpy as np
from common import PREPROCESS, arguments, folder_of, labelled, someone_elses_cnn, vgg16

import elsewise as ew
from elsewise.images.data.files import read

SIDE, IMAGES, CHECKED = 14, 200, 8


def stamped(path, random, fixed=False):
    """The picture with a stamp, and where the stamp is."""
    picture, (left, top) = read(path), (10, 104) if fixed else random.integers(2, 112, 2).tolist()
    picture.paste("white", (left, top, left + SIDE, top + SIDE))
    picture.paste("black", (left + 3, top + 3, left + SIDE - 3, top + SIDE - 3))
    return picture, np.s_[top : top + SIDE, left : left + SIDE]


def used(paths, seed, args):
    """The stamp is the only difference between the classes. Even seeds fix its place."""
    random, fixed = np.random.default_rng(seed), seed % 2 == 0
    drawn = random.choice(paths, IMAGES + CHECKED, replace=False)
    images = [
        (stamped(p, random, fixed)[0], "stamped") if n % 2 else (p, "clean")
        for n, p in enumerate(drawn[:IMAGES])
    ]
    cnn = ew.finetune(images, vgg16(args.cache), layers=2, epochs=2, seed=seed)
    vision = ew.ImageExplainer(cnn, images, seed=seed)
    rules = vision.rules(evidence=False)

    new = [stamped(path, random, fixed) for path in drawn[IMAGES:]]
    flips = (vision.predict(list(drawn[IMAGES:])) == "clean") & (
        vision.predict([p for p, _ in new]) == "stamped"
    )
    looks = [
        (vision.look(picture).region("c1"), vision.look(picture, sharp=False).region("c1"), at)
        for picture, at in new
    ]
    held, area, coarse = np.mean(
        [(sharp[at].mean(), sharp.mean(), blunt.mean()) for sharp, blunt, at in looks], axis=0
    )
    print(
        f"run {seed}, {'fixed' if fixed else 'random'} place: "
        f"the stamp flips {flips.sum()} of {CHECKED} new images; "
        f"the first concept holds {held:.0%} of it in {area:.1%} of the image "
        f"({coarse:.1%} unsharpened); {rules[0]}",
        flush=True,
    )
    return held >= 0.8 and area <= 0.05


def ignored(model, paths, classes, seed):
    """A third of the images get the stamp, which the CNN never saw. No concept in the rules may follow it."""
    random = np.random.default_rng(seed)
    drawn, marked = random.choice(paths, 300, replace=False), random.random(300) < 1 / 3
    images = [
        stamped(path, random, seed % 2 == 0)[0] if mark else path
        for path, mark in zip(drawn, marked, strict=True)
    ]
    vision = ew.ImageExplainer(model, images, preprocess=PREPROCESS, classes=classes, layer="maps", seed=seed)
    rules, table = vision.rules(evidence=False), vision.state.measured.table
    follows = max(np.corrcoef(table[f"{concept}_amount"], marked)[0, 1] for concept in rules.subjects)
    flips = np.mean(vision.predict(images) != vision.predict(list(drawn))) / marked.mean()
    print(
        f"run {seed}: the stamp flips {flips:.0%}; "
        f"concepts in the rules correlate {follows:.2f} at most with it",
        flush=True,
    )
    return follows < 0.3


def main():
    args = arguments(__doc__, ["chest_xray"], runs=10).parse_args()
    for name in args.sets:
        paths = labelled(folder_of(name, args))[0]
        found = sum(used(paths, seed, args) for seed in args.seeds)
        print(f"== {name}: found in {found} of {len(args.seeds)} runs")
        model, paths, classes, _ = someone_elses_cnn(name, args)
        clear = sum(ignored(model, paths, classes, seed) for seed in args.seeds)
        print(f"== {name}: in no rule in {clear} of {len(args.seeds)} runs")


if __name__ == "__main__":
    main()
