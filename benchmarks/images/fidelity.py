"""Disagreement of depth-3 rules with an unchanged CNN, against rules over single channels (ERIC-style)."""

from itertools import combinations

import numpy as np
import torch
from common import PREPROCESS, arguments, batches, someone_elses_cnn
from sklearn.tree import DecisionTreeClassifier

import elsewise as ew
from elsewise.images.concepts.projection import masks


def eric(norms, decisions, held_out):
    """Each channel's norm above its mean, in a depth-3 tree. The test picks the better criterion."""
    rest = np.setdiff1d(np.arange(len(norms)), held_out)
    active = norms > norms[rest].mean(0)
    trees = (
        DecisionTreeClassifier(max_depth=3, criterion=name, random_state=0) for name in ("gini", "entropy")
    )
    return 1 - max(
        t.fit(active[rest], decisions[rest]).score(active[held_out], decisions[held_out]) for t in trees
    )


def overlap(one, other):
    either = (one | other).sum((1, 2))
    return float(((one & other).sum((1, 2)) / either)[either > 0].mean())


def most_overlap(vision, rules, maps):
    """The largest mean IoU of two concepts in the rules, before sharpening."""
    projection = vision.state.extractor.projection
    regions = masks(projection, projection(maps))
    used = [at for at, concept in enumerate(vision.concepts) if concept.id in rules.subjects]
    return max(
        (overlap(regions[:, one], regions[:, other]) for one, other in combinations(used, 2)), default=0
    )


def main():
    args = arguments(__doc__, ["cats_dogs", "celeba", "chest_xray", "flowers"]).parse_args()
    for name in args.sets:
        model, paths, classes, groups = someone_elses_cnn(name, args)
        maps = torch.cat([model.maps(batch) for batch in batches(paths)])
        norms, results = maps.flatten(2).norm(dim=2).numpy(), []
        for seed in args.seeds:
            vision = ew.ImageExplainer(
                model, paths, preprocess=PREPROCESS, classes=classes, groups=groups, layer="maps", seed=seed
            )
            rules, held_out = vision.rules(max_depth=3, evidence=False), vision.state.measured.parts.held_out
            baseline = eric(norms, vision.state.measured.probabilities.argmax(1), held_out)
            likeness = min(concept.likeness for concept in vision.concepts)
            results.append(
                [
                    1 - rules.fidelity,
                    baseline,
                    len(rules),
                    likeness,
                    most_overlap(vision, rules, maps[held_out]),
                ]
            )
            print(f"\n{name}, split {seed}, baseline {baseline:.1%}\n{rules}", flush=True)
        ours, baseline, size, _, _ = np.mean(results, axis=0)
        print(
            f"\n== {name}: disagreement {ours:.1%}, baseline {baseline:.1%}, ratio {ours / baseline:.2f}, "
            f"{size:.1f} rules, least likeness {np.min(results, axis=0)[3]:.2f}, "
            f"most overlap {np.max(results, axis=0)[4]:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
