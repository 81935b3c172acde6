"""What the image benchmarks share: their arguments, and a VGG16 whose frozen blocks run once per picture."""

import argparse
import hashlib
import tempfile
import uuid
import zipfile
from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn

import elsewise as ew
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
