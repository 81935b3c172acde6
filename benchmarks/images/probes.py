"""A pretrained network with a linear head fitted to a set: the cheapest way to somebody else's model."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import plain
import timm
import torch
import transformers
from common import Remembered, labelled, vgg16
from sklearn.linear_model import LogisticRegression
from torch import nn

BACKBONES = {"resnet18": 128, "vgg16": 128, "deit": 224, "dinov2": 126}
"""Each with the side of its input."""
HEAD_IMAGES = 600


class Stage(nn.Conv2d):
    """Remembered layers that pass for one convolution, lest one is read that runs only on first sight."""

    def __init__(self, folder, *layers):
        super().__init__(1, 1, 1, bias=False)
        nn.init.ones_(self.weight)
        self.held = (Remembered(nn.Sequential(*layers).eval(), folder),)

    def forward(self, batch):
        return self.held[0](batch)


class Dino(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = transformers.AutoModel.from_pretrained("facebook/dinov2-small")

    def forward(self, batch):
        return self.net(batch).pooler_output


def resnet_stages(cache):
    """ResNet-18 up to its third stage, and its fourth. Without a cache, they run every time."""
    net = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    early = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1, net.layer2, net.layer3)
    return (
        (Stage(cache / "layer3", early), Stage(cache / "layer4", net.layer4))
        if cache
        else (early, net.layer4)
    )


def trunk(backbone, cache):
    """From a picture to one row of features. A CNN shows the layers that elsewise would read in it whole."""
    if backbone == "deit":
        return timm.create_model("deit_tiny_patch16_224.fb_in1k", pretrained=True, num_classes=0).eval()
    if backbone == "dinov2":
        return Dino().eval()
    if backbone == "vgg16":
        stages = {"features": Stage(cache / "vgg16-maps", *vgg16(cache).features[:-1])}
    else:
        stages = dict(zip(("layer3", "layer4"), resnet_stages(cache), strict=True))
    return nn.Sequential(OrderedDict(**stages, pool=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten())).eval()


def with_head(features, paths, targets, freedom=0.02, transform=None):
    """The trunk, and after it a logistic regression on these images."""
    with torch.inference_mode():
        batches = plain.loader(paths, targets, transform=transform)
        rows = torch.cat([features(batch) for batch, _ in batches]).numpy()
    fitted = LogisticRegression(C=freedom / rows.var(0).mean(), max_iter=500).fit(rows, targets)
    weights, bias = torch.tensor(fitted.coef_).float(), torch.tensor(fitted.intercept_).float()
    if len(bias) == 1:
        weights, bias = torch.cat([-weights, weights]) / 2, torch.cat([-bias, bias]) / 2
    head = nn.Linear(*weights.T.shape)
    head.load_state_dict({"weight": weights, "bias": bias})
    return nn.Sequential(OrderedDict(trunk=features, head=head)).eval()


def patients(folder):
    """A function from a path to its patient, where the set names them."""
    table = pd.read_csv(folder / "labels.csv") if (folder / "labels.csv").exists() else pd.DataFrame()
    known = dict(zip(table["file"], table["patient_hint"], strict=True)) if "patient_hint" in table else None
    return known and (lambda path: known[path.name])


def drawn(total, count):
    """The rows that the head is fitted on, and `count` others. A small set serves for both."""
    order = np.random.default_rng(0).permutation(total)
    return order[:HEAD_IMAGES], np.sort(order[-count:])


def linear_probe(backbone, folder, count, cache):
    """The model, `count` images to explain, and the explainer's options."""
    paths, targets, classes = labelled(folder)
    own, others = drawn(len(paths), count)
    transform = plain.transform_to(BACKBONES[backbone])
    model = with_head(trunk(backbone, cache), paths[own], targets[own], transform=transform)
    options = {"preprocess": transform, "classes": classes, "groups": patients(folder)}
    return model, list(paths[others]), options
