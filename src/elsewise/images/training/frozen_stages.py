"""The frozen stages of a fine-tuned network run once: for every epoch, and then for the explainer."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from elsewise import progress
from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError
from elsewise.images.data.collection import Collection, Fingerprint
from elsewise.images.data.preprocessing import Pipeline
from elsewise.images.data.sources import Source
from elsewise.images.data.spool import Spool
from elsewise.images.models import devices
from elsewise.images.models.classifier import Activations, Classifier
from elsewise.images.models.torch_network import TorchNetwork
from elsewise.images.training.network import TunedNetwork


@dataclass(frozen=True)
class _Stored:
    """What entered stage `start` for each picture, and a checksum of the stages before it."""

    inputs: Spool
    start: int
    weights: str
    rows: Mapping[Fingerprint | None, int]


# Beside the networks and not on them, so that a copy or a saved one carries no open file.
_STORED: WeakKeyDictionary[TunedNetwork, _Stored] = WeakKeyDictionary()


def run_frozen(
    network: TunedNetwork, start: int, pipeline: Pipeline, collection: Collection, rows: Ints
) -> Spool:
    """What enters stage `start` for these images. It is kept for as long as the network lives."""
    frozen = network.stages[:start]
    inputs = Spool(_outputs(frozen, network, pipeline, [collection.sources[row] for row in rows]))
    places = {collection.fingerprints[row]: at for at, row in enumerate(rows) if collection.fingerprints[row]}
    _STORED[network] = _Stored(inputs, start, TorchNetwork.digest(frozen), places)
    return inputs


def _outputs(
    frozen: nn.Sequential, network: TunedNetwork, pipeline: Pipeline, sources: Sequence[Source]
) -> Iterator[torch.Tensor]:
    def run(batch: torch.Tensor) -> torch.Tensor:
        with devices.full_precision(network.device):
            return torch.as_tensor(frozen(batch.to(network.device, memory_format=torch.channels_last)))

    values = devices.values_per_batch(network.expansion, devices.weight_bytes(frozen), network.device)
    with progress.step("Running the frozen layers", len(sources)) as advance:
        for batch in pipeline.batches(sources, values):
            yield from devices.in_pieces(run, batch)
            advance(len(batch))


@dataclass(frozen=True)
class CachedStages:
    """Passes that start after the frozen stages."""

    rest: Classifier
    inputs: Spool
    places: Ints
    """Where each image of a collection is in `inputs`, or -1."""

    def activations(self, rows: Ints) -> Activations:
        """The same as the whole network gives for these images of the collection."""
        # A fine-tuned network sees all of a picture, whatever its size.
        return Activations(*self.rest.run(self.inputs[self.places[rows]]), sizes=[None] * len(rows))


def cached_stages(model: object, classifier: Classifier, collection: Collection) -> CachedStages | None:
    """None unless the model was fine-tuned on some of these pictures, and would still do the same to them."""
    if not isinstance(model, TunedNetwork) or (stored := _STORED.get(model)) is None:
        return None
    places = np.array([stored.rows.get(fingerprint, -1) for fingerprint in collection.fingerprints])
    if (
        places.max() < 0
        or classifier.pipeline.transform != model.preprocess
        or TorchNetwork.digest(model.stages[: stored.start]) != stored.weights
        or (rest := _rest(model, stored, classifier)) is None
    ):
        return None
    # Weights do not show a swapped activation or a hook, so one picture goes both ways.
    cached, row = CachedStages(rest, stored.inputs, places), int(places.argmax())
    short, whole = cached.activations(np.array([row])), classifier.activations([collection.sources[row]])
    return cached if _same(short, whole) else None


def _same(one: Activations, other: Activations) -> bool:
    return (
        one.maps.shape == other.maps.shape
        and torch.allclose(one.maps, other.maps, rtol=0, atol=1e-4 * float(other.maps.abs().max()))
        and np.allclose(one.probabilities, other.probabilities, rtol=1e-3, atol=0)
    )


def _rest(model: TunedNetwork, stored: _Stored, classifier: Classifier) -> Classifier | None:
    """The later stages under their own names. None if the layer to read is not among them."""
    stages = OrderedDict(model.stages[stored.start :].named_children())
    # What was stored is the output of the last frozen stage, which can be read under that stage's name.
    stages = OrderedDict({str(stored.start - 1): nn.Identity(), **stages})
    parts = OrderedDict(stages=nn.Sequential(stages), kept=model.kept, head=model.head)
    example = stored.inputs[np.arange(1)]
    try:
        network = TorchNetwork(
            nn.Sequential(parts), example, classifier.network.layer, classifier.network.device
        )
    except ElsewiseError:
        return None
    return Classifier(network, Pipeline(), classifier.scores, stored.inputs.shape)
