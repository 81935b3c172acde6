"""`finetune` and rules beside the plain recipe: CPU seconds, and accuracy on the images that neither saw."""

import time
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import plain
import torch
from common import BLOCK_5, Remembered, arguments, batches, folder_of, labelled

import elsewise as ew
from elsewise import progress

EPOCHS = 10


def plain_recipe(paths, targets, seed):
    """Only the training: it gives no rules."""
    model = plain.recipe(paths, targets, EPOCHS, seed)
    return model[0][:BLOCK_5], torch.nn.Sequential(model[0][BLOCK_5:], model[1]), f"{EPOCHS} epochs"


def at_defaults(paths, targets, seed):
    titles = []

    @contextmanager
    def note(title, total):
        start = time.process_time()
        yield lambda units: None
        titles.append(title)
        print(f"  {time.process_time() - start:6.1f} s  {title}", flush=True)

    with progress.shown_by(note):
        cnn = ew.finetune(list(paths), "vgg16.tv_in1k", epochs=EPOCHS, seed=seed)
        rules = ew.ImageExplainer(cnn, list(paths), seed=seed).rules(evidence=False)
    epochs = sum(title.startswith("Training") for title in titles)
    said = f"{epochs} epochs, {cnn.record.layers} convolution(s), fidelity {rules.fidelity:.1%}"
    return cnn.stages[:BLOCK_5], torch.nn.Sequential(cnn.stages[BLOCK_5:], cnn.kept, cnn.head), said


def never_stopping(paths, targets, seed):
    """Every epoch is run, also when validation has stopped improving."""
    with patch("elsewise.images.training.loop.Validation.clearly_beats", return_value=True):
        return at_defaults(paths, targets, seed)


CONTESTANTS = {"plain": plain_recipe, "elsewise": at_defaults, "never-stopping": never_stopping}


def accuracy(frozen, rest, paths, targets, cache):
    """Not timed. No contestant trains the first four blocks, so their output is remembered."""
    frozen = Remembered(frozen, cache / "vgg16")
    with torch.no_grad():
        said = np.concatenate([rest(frozen(batch)).argmax(1) for batch in batches(paths)])
    return np.mean(said == targets)


def main():
    parser = arguments(__doc__, ["cats_dogs"], runs=1)
    parser.add_argument("--count", type=int, default=1200, help="images to train on; the others test")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    args = parser.parse_args()
    for name in args.sets:
        paths, targets, _ = labelled(folder_of(name, args))
        for seed in args.seeds:
            given = np.random.default_rng(seed).permutation(len(paths)) < args.count
            taken = {}
            for contestant in args.contestants:
                start = time.process_time()
                frozen, rest, said = CONTESTANTS[contestant](paths[given], targets[given], seed)
                taken[contestant] = time.process_time() - start
                line = f"{name}, {contestant}: {taken[contestant]:.0f} CPU seconds, {said}"
                if "plain" in taken:
                    line += f", {taken['plain'] / taken[contestant]:.1f}x the plain recipe"
                if not given.all():
                    line += (
                        f", {accuracy(frozen, rest, paths[~given], targets[~given], args.cache):.2%} right"
                    )
                print(line, flush=True)


if __name__ == "__main__":
    main()
