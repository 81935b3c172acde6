"""Held-out accuracy of the default rules after `finetune`."""

import numpy as np
from common import arguments, folder_of, labelled

import elsewise as ew


def main():
    parser = arguments(__doc__, ["cats_dogs", "celeba"])
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--count", type=int, default=6000, help="images to draw from each set")
    args = parser.parse_args()
    for name in args.sets:
        paths = list(np.random.default_rng(0).permutation(labelled(folder_of(name, args))[0])[: args.count])
        results = []
        for seed in args.seeds:
            cnn = ew.finetune(paths, args.backbone, seed=seed)
            cnn.save(args.cache / f"{name}-{args.backbone}-{args.count}-{seed}")
            rules = ew.ImageExplainer(cnn, paths, seed=seed).rules(evidence=False)
            results.append([rules.accuracy, rules.evidence.model_accuracy.value, rules.fidelity])
            print(f"\n{name}, split {seed}: {cnn}\n{rules}", flush=True)
        print(
            "\n== {}: rules {:.1%}, CNN {:.1%}, fidelity {:.1%}".format(name, *np.mean(results, axis=0)),
            flush=True,
        )


if __name__ == "__main__":
    main()
