"""How closely the default rules follow a network that was fitted without elsewise."""

import numpy as np
from common import arguments, folder_of
from probes import BACKBONES, linear_probe

import elsewise as ew


def main():
    parser = arguments(__doc__, ["cats_dogs", "celeba", "chest_xray", "flowers", "tiles"])
    parser.add_argument("--backbone", choices=BACKBONES, default="resnet18")
    parser.add_argument("--count", type=int, default=1200, help="images to explain")
    args = parser.parse_args()
    for name in args.sets:
        model, paths, options = linear_probe(args.backbone, folder_of(name, args), args.count, args.cache)
        results = []
        for seed in args.seeds:
            vision = ew.ImageExplainer(model, paths, seed=seed, **options)
            rules = vision.rules(evidence=False)
            results.append([rules.fidelity, rules.evidence.baseline.value, len(rules), len(rules.subjects)])
            print(f"\n{name}, split {seed}, layer {vision.layer}\n{rules}", flush=True)
        print(
            "\n== {}, {}: fidelity {:.1%}, commonest answer {:.1%}, {:.1f} lines on {:.1f} concepts".format(
                name, args.backbone, *np.mean(results, axis=0)
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
