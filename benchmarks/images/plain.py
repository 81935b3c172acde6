"""What people do without elsewise: a DataLoader, batches of 32, float32, and all of VGG16 in every pass."""

from copy import deepcopy

import timm
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

BATCH = 32
TUNED_FROM = 26
"""Where VGG16's last two convolutions begin."""


def transform_to(side):
    statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    return transforms.Compose(
        [transforms.Resize((side, side)), transforms.ToTensor(), transforms.Normalize(*statistics)]
    )


TRANSFORM = transform_to(128)


class Files(Dataset):
    def __init__(self, paths, targets, transform):
        self.paths, self.targets, self.transform = paths, targets, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.transform(Image.open(self.paths[row]).convert("RGB")), self.targets[row]


def loader(paths, targets, shuffle=False, transform=None):
    files = Files(paths, targets, transform or TRANSFORM)
    return DataLoader(files, BATCH, shuffle, num_workers=torch.get_num_threads() - 1)


def dense_head(classes):
    return nn.Sequential(
        nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8192, 256), nn.ReLU(), nn.Dropout(), nn.Linear(256, classes)
    )


def vgg16(classes):
    """Pretrained convolutions, frozen but for the last two, and a new dense head."""
    features = timm.create_model("vgg16.tv_in1k", pretrained=True).features[:-1]
    features[:TUNED_FROM].requires_grad_(False)
    return nn.Sequential(features, dense_head(classes))


def forward_pass(model, paths, targets):
    """The model's accuracy."""
    model.eval()
    with torch.inference_mode():
        right = [model(batch).argmax(1) == truth for batch, truth in loader(paths, targets)]
    return float(torch.cat(right).float().mean())


def recipe(paths, targets, epochs, seed):
    """Train on 70% of the images, and keep the epoch that does best on another 10%, as `finetune` does."""
    torch.manual_seed(seed)
    order, tenth = torch.randperm(len(paths)).numpy(), len(paths) // 10
    training, validation = order[: 7 * tenth], order[7 * tenth : 8 * tenth]
    model, best = vgg16(int(targets.max()) + 1), -1
    optimiser = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], lr=1e-4)
    for _ in range(epochs):
        model.train()
        for batch, truth in loader(paths[training], targets[training], shuffle=True):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(batch), truth).backward()
            optimiser.step()
        if (accuracy := forward_pass(model, paths[validation], targets[validation])) >= best:
            best, kept = accuracy, deepcopy(model)
    return kept.eval()
