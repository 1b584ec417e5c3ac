"""This project's equivalents of the overrides of lightning-hydra-template."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from forgery.config.unused import get_overridden_keys
from forgery.errors import UserError

EQUIVALENTS = {
    "trainer": "strategy=cpu, strategy=gpu or strategy=ddp",
    "trainer.accelerator": "strategy=cpu or strategy=gpu",
    "trainer.devices": "strategy=ddp strategy.devices=N",
    "trainer.num_nodes": "strategy=ddp_multinode strategy.nodes=N",
    "trainer.precision": "strategy.precision=32-true, bf16-mixed or 16-mixed",
    "trainer.max_epochs": "train.epochs=N or train.steps=N",
    "trainer.check_val_every_n_epoch": "train.val_every=STEPS",
    "ckpt_path": "resume=RUN to continue a run, init_from=RUN to fine-tune it, or stage=test checkpoint=RUN to test it",
    "data.batch_size": "detector.real=N detector.fake=N for a detector, or generator.batch=N for a generator",
    "data.num_workers": "train.workers=N",
    "data.data_dir": "data.root=DIR",
    "model.optimizer.lr": "train.lr=RATE",
    "model.optimizer.weight_decay": "train.weight_decay=RATE",
    "model.compile": "strategy.compile=true",
    "paths.output_dir": "hydra.run.dir=RUN",
    "hparams_search": "-m hydra/sweeper=optuna",
}


@contextmanager
def suggest_equivalents(overrides: Sequence[str]) -> Iterator[None]:
    """Add the equivalents of `overrides` to a `UserError` that mentions them.

    They are not rejected in advance, because a user's reader or config group may define the same keys.
    """
    try:
        yield
    except UserError as error:
        suggestions = [
            f"Instead of {key}=, use {EQUIVALENTS[key]}."
            for key in sorted(get_overridden_keys(overrides) & EQUIVALENTS.keys())
            if any(name in str(error) for name in key.split(".")[1:] or [key])
        ]
        if not suggestions:
            raise
        raise UserError("\n".join([str(error), *suggestions])) from error
