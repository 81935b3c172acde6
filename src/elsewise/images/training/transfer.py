"""Fine-tune a pretrained CNN on labelled images."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from elsewise.arrays import Ints
from elsewise.errors import Argument, ElsewiseError, listed
from elsewise.images.data.collection import Collection, survey
from elsewise.images.data.glances import Glances
from elsewise.images.data.inventory import Inventory, PerImage, list_images, own_loader
from elsewise.images.data.preprocessing import Loader, Pipeline, Preprocess
from elsewise.images.data.splits import for_training
from elsewise.images.models.channels import telling_channels
from elsewise.images.models.devices import choose_device
from elsewise.images.models.hub import channel_statistics, from_timm
from elsewise.images.training.frozen_stages import run_frozen
from elsewise.images.training.loop import Depth, Trainer, Validation, depths
from elsewise.images.training.network import Record, TunedNetwork
from elsewise.results.jsonable import as_python

_LEAST_PER_CLASS = 4


@torch.inference_mode(False)
@torch.enable_grad()
def finetune(
    images: Any,
    backbone: str | nn.Module = "resnet18.a1_in1k",
    *,
    size: int = 128,
    layers: int | None = None,
    maps: int | None = None,
    epochs: int = 10,
    labels: PerImage = None,
    groups: PerImage = None,
    loader: Loader | None = None,
    device: str | None = None,
    seed: int = 0,
) -> TunedNetwork:
    """Train a new head and the last convolutions of a timm model, given by name or as a module.

    A fifth of the images is left untouched, for `ImageExplainer` to test its rules on. `layers` fixes how
    many convolutions are trained; left out, 1 to 3 is chosen on validation. `epochs` is an upper limit.
    `maps` prunes the last layer to that many maps.
    """
    for name, value in {"layers": layers, "maps": maps, "epochs": epochs}.items():
        if value is not None and value < 1:
            raise ElsewiseError(Argument.given(name, value), " is too few. Give 1 or more.")
    place = choose_device(device)
    loader = loader or own_loader(images)
    inventory, (model, name) = list_images(images, labels, groups, loader), _pretrained(backbone)
    preprocess = Preprocess(size, *channel_statistics(model))
    task = _Task.of(inventory, preprocess, loader, seed)
    network = _build(model, Record(backbone=name, preprocess=preprocess, classes=task.classes)).to(place)
    options = depths(network)
    if (layers or 1) > len(options) or (maps or 1) > len(network.maps):
        raise ElsewiseError(
            f"{network.record.backbone} has {len(options)} convolutions and {len(network.maps)} maps at ",
            Argument.given("size", size),
            ". Ask for fewer, or raise the size.",
        )
    tried = {layers: options[layers - 1]} if layers else dict(enumerate(options[:3], start=1))
    trainer = task.trainer(network, min(depth.start for depth in tried.values()))
    chosen, score = _deepen(trainer, tried, epochs)
    if maps is not None:
        score = _prune(network, trainer, maps, epochs)
    return task.recorded(network, chosen, score)


@torch.inference_mode(False)
@torch.enable_grad()
def prune(
    network: TunedNetwork,
    images: Any,
    maps: int,
    *,
    epochs: int = 10,
    loader: Loader | None = None,
    seed: int = 0,
) -> TunedNetwork:
    """A copy of a fine-tuned network with a budget of maps, to try several budgets after one `finetune`.

    Give the images and the seed that it was tuned with, so that the same images stay held out.
    """
    loader, network = loader or own_loader(images), deepcopy(network)
    task = _Task.of(list_images(images, loader=loader), network.preprocess, loader, seed)
    if task.classes != network.classes or not 1 <= maps <= len(network.maps):
        raise ElsewiseError(f"Give images of {listed(network.classes)}, and 1 to {len(network.maps)} maps.")
    score = _prune(network, task.trainer(network, depths(network)[0].start), maps, epochs)
    return task.recorded(network, network.record.layers, score)


@dataclass(frozen=True)
class _Task:
    """`used` are the rows that training may see, and `validation` are positions among those."""

    collection: Collection
    pipeline: Pipeline
    classes: list[Any]
    used: Ints
    validation: Ints
    seed: int

    @classmethod
    def of(cls, inventory: Inventory, preprocess: Preprocess, loader: Loader | None, seed: int) -> "_Task":
        pipeline = Pipeline(preprocess, loader, kept=Glances())
        collection = survey(inventory, pipeline)
        if not isinstance(pipeline.glance(collection.sources[0]).value, Image.Image):
            raise ElsewiseError(
                "The images are preprocessed tensors, but the network needs its own preprocessing. "
                "Pass paths or Pillow images."
            )
        classes = _classes(collection)
        return cls(
            collection,
            replace(pipeline, levels=collection.levels),
            classes,
            *for_training(collection, classes, seed),
            seed,
        )

    def trainer(self, network: TunedNetwork, start: int) -> Trainer:
        inputs = run_frozen(network, start, self.pipeline, self.collection, self.used)
        targets = np.array([self.classes.index(self.collection.labels[row]) for row in self.used])
        return Trainer(network, inputs, start, targets, self.validation, self.seed)

    def recorded(self, network: TunedNetwork, layers: int, score: Validation) -> TunedNetwork:
        seen = {mark for row in self.used for mark in self.collection.marks[row]}
        facts = {
            "layers": layers,
            "validation_accuracy": score.accuracy,
            "seen": sorted(seen.union(network.record.seen)),
            "skipped": dict(self.collection.skipped),
            "levels": {**self.collection.levels, **network.record.levels},
        }
        network.record = network.record.model_copy(update=facts)
        return network


def _classes(collection: Collection) -> list[Any]:
    counts = Counter(label for label in collection.labels if label is not None)
    if len(counts) < 2:
        found = f"only the class {listed(counts)}" if counts else "no classes"
        raise ElsewiseError(f"The images have {found}. Put them in one subfolder per class, two at least.")
    if few := [label for label, count in counts.items() if count < _LEAST_PER_CLASS]:
        raise ElsewiseError(
            f"Class {listed(few)} has fewer than {_LEAST_PER_CLASS} images. Add more, or leave the class out."
        )
    return sorted(map(as_python, counts))


def _pretrained(backbone: Any) -> tuple[nn.Module, str]:
    """A model that may be changed, and its name."""
    # Building layers draws random weights, which must not move the user's generator.
    with torch.random.fork_rng(devices=[]):
        model = from_timm(backbone) if isinstance(backbone, str) else deepcopy(backbone)
    if not (config := getattr(model, "pretrained_cfg", None)):
        raise ElsewiseError(f"backbone is a {type(backbone).__name__}. Pass a timm model, or its name.")
    return model.cpu(), backbone if isinstance(backbone, str) else config["architecture"]


def _build(model: nn.Module, record: Record) -> TunedNetwork:
    with torch.random.fork_rng(devices=[]):
        return TunedNetwork(model, record)


def _deepen(trainer: Trainer, tried: dict[int, Depth], epochs: int) -> tuple[int, Validation]:
    """Free one more convolution at a time, for as long as validation gains from it."""
    best: tuple[int, Validation] | None = None
    for count, depth in tried.items():
        stage = trainer.from_stage(depth.start)
        if best is None:
            stage.fit_head(*stage.levels())
        undo = stage.snapshot()
        # Shallow depths get one round each, so that most of the epochs are left for the deepest.
        most = epochs if count == max(tried) else 1
        score, rounds = stage.train(depth, most, f"Training the last {count} convolution(s)")
        if best is None or score.loss < best[1].loss:
            best = count, score
        else:
            undo()
        epochs -= rounds
        if epochs < 1 or best[1].loss < 0.01:
            break
    assert best is not None
    return best


def _prune(network: TunedNetwork, trainer: Trainer, maps: int, epochs: int) -> Validation:
    """Keep the maps that tell most about each class, and let them take over the others' work."""
    depth = depths(network)[0]
    trainer = trainer.from_stage(depth.start)
    levels, targets = trainer.levels()
    mask = np.isin(np.arange(levels.shape[1]), telling_channels(levels, targets, maps))
    network.kept.mask.copy_(torch.from_numpy(mask))
    trainer.fit_head(levels * mask, targets)
    return trainer.train(depth, epochs, f"Training {maps} maps")[0]
