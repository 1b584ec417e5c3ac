"""The baseline of detector training, in plain PyTorch."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from typing import Any
from unittest import mock

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms

from benchmarks.timing import DEVICE, synchronise_device
from forgery.data.readers import sample


@contextmanager
def start_baseline_process() -> Iterator[Callable[..., Any]]:
    """Yield a runner for a subprocess with PyTorch's default allocator, which cannot be changed after first use."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, THP_MEM_ALLOC_ENABLE="0"):
            pool.submit(int).result()
        yield lambda *call: pool.submit(*call).result()


class ImageFileDataset(Dataset[tuple[Tensor, Tensor, int]]):
    def __init__(self, size: int) -> None:
        self.items = list(sample.read(people=24).items.itertuples())
        steps = [transforms.Resize((size, size)), transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.5] * 3)]
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        item = self.items[index]
        mask = Image.open(item.mask).convert("L") if item.mask else Image.new("L", (19, 19), 255 * item.label)
        image = self.transform(Image.open(item.path).convert("RGB"))
        return image, transforms.functional.to_tensor(mask.resize((19, 19))), item.label


class TrainingLoop:
    """A baseline loop in eager float32 with the default memory format and Adam. Its loader decodes and resizes."""

    def __init__(self, size: int, workers: int) -> None:
        self.model = timm.create_model("legacy_xception", num_classes=2).to(DEVICE)
        self.head = nn.Sequential(nn.Conv2d(728, 728, 3, padding=1, groups=728), nn.Conv2d(728, 1, 1)).to(DEVICE)
        self.model.block7.register_forward_hook(self.apply_attention)
        self.optimizer = torch.optim.Adam([*self.model.parameters(), *self.head.parameters()], 1e-4, weight_decay=1e-3)
        order = RandomSampler(files := ImageFileDataset(size), replacement=True, num_samples=10**7)
        forked = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
        self.batches = iter(DataLoader(files, 16, sampler=order, **forked))

    def apply_attention(self, block: nn.Module, inputs: Any, features: Tensor) -> Tensor:
        self.map = self.head(features).sigmoid()
        return features * self.map

    def step(self) -> float:
        images, masks, labels = (part.to(DEVICE) for part in next(self.batches))
        loss = F.cross_entropy(self.model(images), labels)
        loss = loss + F.l1_loss(self.map, F.interpolate(masks, self.map.shape[2:]))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


_get_training_loop = cache(TrainingLoop)


def train(size: int, workers: int, steps: int) -> None:
    for _ in range(steps):
        _get_training_loop(size, workers).step()
    synchronise_device()
