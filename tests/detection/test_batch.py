import pytest
import torch
from torch import nn

import forgery
from forgery.detection.batch import find_pair_indices


class AuxiliaryHeadModel(nn.Module):
    def __init__(self, loss_function):
        super().__init__()
        self.classifier, self.head, self.loss_function = nn.Linear(3, 2), nn.Linear(3, 1), loss_function

    def forward(self, images, labels=None):
        colour = images.float().mean(dim=(1, 2)) / 255
        return forgery.Output(self.classifier(colour), auxiliary={"area": self.head(colour)[:, 0]})

    def compute_losses(self, output, batch):
        return self.loss_function((output.auxiliary["area"] - batch.masks.mean(dim=(1, 2))).square(), batch)


def test_pair_indices_link_samples_of_equal_original_and_opposite_label():
    originals, labels = torch.tensor([7, 8, 8, 9, 7, 7, 5]), torch.tensor([0, 0, 0, 0, 1, 1, 1])
    assert find_pair_indices(originals, labels).tolist() == [4, -1, -1, -1, 0, 0, -1]


def test_check_model_accepts_head_trained_only_by_compute_losses():
    forgery.check_model(lambda: AuxiliaryHeadModel(lambda errors, batch: {"area": errors.mean()}), 8)


@pytest.mark.parametrize(
    ("loss_function", "message"),
    [
        (lambda errors, batch: errors.mean(), "must return a dict"),
        (lambda errors, batch: {"area": errors}, r"scalar tensor, got shape \(6,\)"),
        (lambda errors, batch: {"map": errors.mean()}, "must not return the key 'map'"),
        (lambda errors, batch: {"area": errors[batch.pair_indices >= 0].mean()}, "finite on a batch without pairs"),
        (lambda errors, batch: {"area": errors.mean().detach()}, "head.weight receives no gradient"),
    ],
)
def test_check_model_names_violation_in_compute_losses(loss_function, message):
    with pytest.raises(AssertionError, match=message):
        forgery.check_model(lambda: AuxiliaryHeadModel(loss_function), 8)
