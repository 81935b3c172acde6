"""What the image benchmarks share: their arguments, and a VGG16 whose frozen blocks run once per picture."""

import argparse
import hashlib
import tempfile
import uuid
import zipfile
from pathlib import Path

import numpy as np
import plain
import timm
import torch
from torch import nn

import elsewise as ew
from elsewise.images.data.inventory import list_images
from elsewise.images.data.preprocessing import Pipeline, Preprocess

PREPROCESS = Preprocess(128)
BLOCK_5 = 24


def batches(sources):
    return Pipeline(PREPROCESS).batches(sources, 8 * 3 * 128**2)


def arguments(description, sets, runs=3):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds <set>/<class>/*.jpg, or images/<set>.zip")
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(runs)))
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "elsewise-benchmarks"))
    return parser


def folder_of(name, args):
    if (args.data / name).is_dir():
        return args.data / name
    if not (args.cache / name).is_dir():
        zipfile.ZipFile(args.data / "images" / f"{name}.zip").extractall(args.cache)
    return args.cache / name


class Remembered(nn.Module):
    """Frozen layers whose output for each input is kept on disk, at half precision.

    It saves time across splits and changes no figure, so no timing may be taken through it.
    """

    def __init__(self, layers, folder):
        super().__init__()
        self.layers, self.folder = layers, folder
        folder.mkdir(parents=True, exist_ok=True)

    def file_for(self, one):
        return self.folder / f"{hashlib.sha1(one.contiguous().numpy().data).hexdigest()}.npy"

    def forward(self, batch):
        files = [self.file_for(one) for one in batch]
        if new := [row for row, file in enumerate(files) if not file.exists()]:
            with torch.no_grad():
                outputs = self.layers(batch[new].contiguous(memory_format=torch.channels_last))
            for row, output in zip(new, outputs, strict=True):
                np.save(files[row], output.half().contiguous().numpy())
        return torch.from_numpy(np.stack([np.load(file) for file in files])).float()


def vgg16(cache):
    """timm's VGG16, without the dense layers that no benchmark uses."""
    model = timm.create_model("vgg16.tv_in1k", pretrained=True).eval()
    model.pre_logits = model.head = nn.Identity()
    model.features = nn.Sequential(
        Remembered(model.features[:BLOCK_5], cache / "vgg16"), *model.features[BLOCK_5:]
    )
    return model


def plain_cnn(paths, targets, cache, seed=0, epochs=3):
    """A CNN trained the usual way, without elsewise: VGG16's last two convolutions and a dense head."""
    torch.manual_seed(seed)
    features = vgg16(cache).features
    frozen, tuned = features[:3].requires_grad_(False), features[3:-1]
    head = plain.dense_head(max(targets) + 1)
    tail = nn.Sequential(tuned, head)
    key = hashlib.sha1(
        repr(([path.name for path in paths], list(targets), seed, epochs)).encode()
    ).hexdigest()
    if not (weights := cache / f"{key}.pt").exists():
        _train(tail, torch.cat([frozen(batch) for batch in batches(paths)]), targets, epochs)
        torch.save(tail.state_dict(), weights)
    tail.load_state_dict(torch.load(weights))
    model = nn.Sequential()
    model.maps, model.head = Remembered(nn.Sequential(frozen, tuned), cache / key), head
    return model.eval()


def _train(model, inputs, targets, epochs):
    targets = torch.as_tensor(targets)
    optimiser = torch.optim.Adam(model.train().parameters(), lr=1e-4)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs)).split(32):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows]), targets[rows]).backward()
            optimiser.step()


def finetuned(name, seed, args):
    """`finetune` at its defaults. The result is kept, so delete the cache after a change to training."""
    file = args.cache / f"{name}-{seed}.pt"
    if not file.exists():
        cnn = ew.finetune(folder_of(name, args), vgg16(args.cache), size=128, seed=seed)
        # Pruning trains only the last convolution, so the two before it can be remembered as well.
        remembered = Remembered(cnn.stages[1:5], args.cache / uuid.uuid4().hex)
        cnn.stages = nn.Sequential(cnn.stages[0], remembered, *cnn.stages[5:])
        torch.save(cnn, file)
    return torch.load(file, weights_only=False)


def labelled(folder):
    """Paths, class numbers and class names."""
    paths = sorted(folder.glob("*/*.jpg"))
    classes, targets = np.unique([path.parent.name for path in paths], return_inverse=True)
    return np.array(paths), targets, classes.tolist()


def someone_elses_cnn(name, args):
    """A plain CNN trained on 1,200 images of a set; then the other images, the classes and the patients."""
    paths, targets, classes = labelled(folder_of(name, args))
    order = np.random.default_rng(0).permutation(len(paths))
    own, rest = order[:1200], np.sort(order[1200:])
    listing = list_images(folder_of(name, args))
    groups = listing.groups and dict(zip(listing.sources, listing.groups, strict=True)).get
    return plain_cnn(paths[own], targets[own].tolist(), args.cache), list(paths[rest]), classes, groups
