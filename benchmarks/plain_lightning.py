"""Baselines: plain Lightning loops, in eager float32 with Adam, a shuffled loader and a logged loss."""

from collections.abc import Callable
from typing import Any

import timm
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.plain import ImageFileDataset
from benchmarks.timing import DEVICE
from forgery.environment import WORKER_START_METHOD
from forgery.training.datamodule import TrainDataModule
from forgery.training.module import TrainingModule

Baseline = tuple[LightningModule, DataLoader[Any]]
BaselineBuilder = Callable[[TrainingModule, TrainDataModule], Baseline]


class PlainXception(LightningModule):
    """timm's unmodified Xception, with a regressed attention map after its fourth middle block."""

    def __init__(self) -> None:
        super().__init__()
        self.model = timm.create_model("legacy_xception", num_classes=2)
        self.head = nn.Sequential(nn.Conv2d(728, 728, 3, padding=1, groups=728), nn.Conv2d(728, 1, 1))
        self.model.block7.register_forward_hook(self.apply_attention)

    def apply_attention(self, block: nn.Module, inputs: Any, features: Tensor) -> Tensor:
        self.map = self.head(features).sigmoid()
        return features * self.map

    def training_step(self, batch: list[Tensor]) -> Tensor:
        images, masks, labels = batch
        loss = F.cross_entropy(self.model(images), labels)
        loss = loss + F.l1_loss(self.map, F.interpolate(masks, self.map.shape[2:]))
        self.log("loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 1e-4, weight_decay=1e-3)


class PlainWrapper(LightningModule):
    """The networks and losses of `module`, under one optimiser."""

    def __init__(self, module: TrainingModule) -> None:
        super().__init__()
        self.module = module.train()

    def training_step(self, batch: Any) -> Tensor:
        if isinstance(batch, dict):  # a generator's loader yields float16
            batch = {name: tensor.float() for name, tensor in batch.items()}
        loss = self.module.compute_batch_losses(batch)[0]
        self.log("loss", loss, batch_size=1)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam([parameter for parameter in self.parameters() if parameter.requires_grad], 1e-4)


def build_xception_baseline(module: TrainingModule, data: TrainDataModule) -> Baseline:
    """Return a baseline that shares no code with the job. Its loader decodes and resizes the image files."""
    files = ImageFileDataset(module.metadata.crop.size)
    order = RandomSampler(files, replacement=True, num_samples=10**7)
    return PlainXception(), DataLoader(files, data.batch_size, sampler=order, **_get_worker_options(data))


def build_wrapped_baseline(module: TrainingModule, data: TrainDataModule) -> Baseline:
    """Return a baseline with the job's own networks and samples, for methods that no library implements."""
    samples, batch_sampler = data.train_set
    module.zero_grad()
    loader = DataLoader(samples, batch_sampler=map(batch_sampler, range(10**7)), **_get_worker_options(data))
    return PlainWrapper(module), loader


def fit_baseline(baseline: Baseline, callback: Callback) -> None:
    """Train `baseline` until `callback` raises an exception."""
    trainer = Trainer(
        accelerator=DEVICE,
        devices=1,
        max_epochs=1,
        benchmark=False,  # PyTorch's default, which an earlier job in this process has changed
        callbacks=[callback],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(*baseline)


def _get_worker_options(data: TrainDataModule) -> dict[str, Any]:
    workers = data.loader_config.workers
    return {"num_workers": workers, "multiprocessing_context": WORKER_START_METHOD if workers else None}
