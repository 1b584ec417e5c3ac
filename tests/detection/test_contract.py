import pytest
import torch
from torch import nn

import forgery


class FaultyModel(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.linear, self.shift = fault, nn.Linear(3, 2), torch.rand(2) * (fault == "state_dict")
        self.unused_layer = nn.Linear(1, 1) if fault == "gradient" else None

    def forward(self, images, labels=None):
        colour = images.float().mean(dim=(1, 2)) / 255
        logits = self.linear(colour - colour.mean() * (self.fault == "batch")) + self.shift
        return forgery.Output(logits, torch.full((len(images), 1, 2, 2), 2.0 if self.fault == "between" else 0.5))


@pytest.mark.parametrize("fault", ["state_dict", "gradient", "batch", "between"])
def test_check_model_names_contract_violation(fault):
    forgery.check_model(lambda: FaultyModel(None), 8)
    with pytest.raises(AssertionError, match=fault):
        forgery.check_model(lambda: FaultyModel(fault), 8)


def test_check_model_detects_dependence_between_batch_samples():
    class BatchMixingModel(nn.Linear):
        def forward(self, images, labels=None):
            colours = images.float().mean(dim=(1, 2)) / 255
            return forgery.Output(super().forward(colours.cumsum(dim=0)))

    torch.manual_seed(0)
    with pytest.raises(AssertionError, match="rest of its batch"):
        forgery.check_model(lambda: BatchMixingModel(3, 2), 32)
