"""Simulation of an interrupted training run."""

from contextlib import contextmanager
from unittest import mock

import pytest

from forgery.training.callbacks.checkpoint import BestAndLastCheckpoint


@contextmanager
def interrupt_after_first_checkpoint():
    """Interrupt the enclosed training run after its first checkpoint, and assert that the interruption occurred."""
    save_checkpoints = BestAndLastCheckpoint.on_train_epoch_end

    def save_and_interrupt(self, trainer, module):
        save_checkpoints(self, trainer, module)
        raise InterruptedError

    with (
        mock.patch.object(BestAndLastCheckpoint, "on_train_epoch_end", save_and_interrupt),
        pytest.raises(InterruptedError),
    ):
        yield
