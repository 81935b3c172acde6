"""Held-out accuracy of depth-3 rules after `finetune`."""

import numpy as np
from common import arguments, finetuned, folder_of

import elsewise as ew


def main():
    args = arguments(__doc__, ["cats_dogs", "celeba"]).parse_args()
    for name in args.sets:
        results = []
        for seed in args.seeds:
            cnn = finetuned(name, seed, args)
            rules = ew.ImageExplainer(cnn, folder_of(name, args), seed=seed).rules(
                max_depth=3, evidence=False
            )
            results.append([rules.accuracy, rules.evidence.model_accuracy.value, rules.fidelity])
            print(f"\n{name}, split {seed}: {cnn}\n{rules}", flush=True)
        print(
            "\n== {}: rules {:.1%}, CNN {:.1%}, fidelity {:.1%}".format(name, *np.mean(results, axis=0)),
            flush=True,
        )


if __name__ == "__main__":
    main()
