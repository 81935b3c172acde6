"""The contour method: accuracy, the control with random maps, and Fourier power on turned images."""

import numpy as np
import torch
from common import Remembered, arguments, batches, finetuned, folder_of, vgg16
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elsewise as ew
from elsewise.images.contours import Contours
from elsewise.images.data.files import read
from elsewise.images.training import prune
from elsewise.images.training.network import pooled

TURNED, CONTROL_IMAGES = 200, 1500


def control(vision, maps, args, seed):
    """Held-out accuracy of a linear head on 2n, 3n, ... up to 128 random maps of the untuned network."""
    measured, random = vision.state.measured, np.random.default_rng(seed)
    fit, held_out = random.permutation(measured.parts.fit)[:CONTROL_IMAGES], measured.parts.held_out
    rows, features = np.concatenate([fit, held_out]), vgg16(args.cache).features
    untuned = torch.nn.Sequential(features[0], Remembered(features[1:-1], args.cache / "vgg16-block-5"))
    inputs = batches([measured.sources[row] for row in rows])
    levels, labels = (
        torch.cat([pooled(untuned(batch)) for batch in inputs]).numpy(),
        np.array(measured.labels),
    )
    scores = {}
    for count in range(2 * maps, 129, maps):
        chosen = levels[:, random.choice(levels.shape[1], count, replace=False)]
        head = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500)).fit(
            chosen[: len(fit)], labels[fit]
        )
        scores[count] = head.score(chosen[len(fit) :], labels[held_out])
    return scores


def turned(explainers, seed):
    """Each explainer's rules' accuracy on held-out images turned by right angles, and then the CNN's."""
    random = np.random.default_rng(seed)
    paths = random.permutation(explainers[0].held_out)[:TURNED]
    pictures = [read(path).rotate(90 * random.integers(1, 4)) for path in paths]
    said = [vision.rules(evidence=False).predict(vision.measure(pictures)) for vision in explainers]
    return [
        np.mean(each == [path.parent.name for path in paths])
        for each in (*said, explainers[0].predict(pictures))
    ]


def main():
    parser = arguments(__doc__, ["cats_dogs", "celeba"])
    parser.add_argument("--maps", type=int, default=2)
    args = parser.parse_args()
    for name in args.sets:
        folder, results = folder_of(name, args), []
        for seed in args.seeds:
            cnn = prune(finetuned(name, seed, args), folder, args.maps, seed=seed)
            plain, unfloored, fourier = (
                ew.ImageExplainer(cnn, folder, seed=seed, **options)
                for options in (
                    {"method": "contours"},
                    {"method": Contours(floor=False)},
                    {"method": "contours", "fourier": True},
                )
            )
            rules, scores = plain.rules(evidence=False), control(plain, args.maps, args, seed)
            listing = ", ".join(f"{count}: {score:.0%}" for count, score in scores.items())
            print(f"\n{name}, split {seed}: {cnn}\n{rules}\nrandom maps: {listing}", flush=True)
            others = [vision.rules(evidence=False).accuracy for vision in (unfloored, fourier)]
            kept = rules.evidence.model_accuracy.value
            results.append(
                [
                    rules.accuracy,
                    *others,
                    kept,
                    scores[2 * args.maps],
                    max(scores.values()),
                    *turned([plain, fourier], seed),
                ]
            )
        print(
            "\n== {}: rules {:.1%}, without the floor {:.1%}, with Fourier power {:.1%}\n"
            "   kept maps {:.1%}, twice as many random maps {:.1%}, the best random set {:.1%}\n"
            "   turned images: rules {:.1%}, with Fourier power {:.1%}, CNN {:.1%}".format(
                name, *np.mean(results, axis=0)
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
