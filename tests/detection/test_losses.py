import pytest
import torch
from torch.nn import functional as F

from forgery.detection.losses import BalancedLoss, PaperLoss

MAPS = torch.tensor([[0.2, 0.4], [0.1, 0.5], [0.9, 0.3]]).view(3, 1, 1, 2)
MASKS = torch.tensor([[0, 0], [0, 0], [255, 0]], dtype=torch.uint8).view(3, 1, 2)
LABELS = torch.tensor([0, 1, 1])


@pytest.mark.parametrize(
    ("use_mask", "expected"), [([True, False, True], (0.3 + 0.25 + 0.2) / 3), ([False] * 3, (0.3 + 0.25 + 0.15) / 3)]
)
def test_paper_loss_uses_weak_term_for_samples_without_mask(use_mask, expected):
    assert PaperLoss()(MAPS, MASKS, LABELS, torch.tensor(use_mask)).item() == pytest.approx(expected)


def test_balanced_loss_with_masks_is_cross_entropy_plus_l1():
    targets = MASKS[:, None] / 255
    expected = F.binary_cross_entropy(MAPS, targets) + 4 * F.l1_loss(MAPS, targets)
    actual = BalancedLoss()(MAPS, MASKS, LABELS, torch.ones(3, dtype=torch.bool))
    assert actual.item() == pytest.approx(expected.item(), abs=1e-4)


@pytest.mark.parametrize(("loss", "expected_cell_count"), [(PaperLoss(), 1), (BalancedLoss(), 9)])
def test_weak_gradient_reaches_peak_cell_or_all_cells(loss, expected_cell_count):
    logits = torch.full((1, 1, 3, 3), -4.0)
    logits[0, 0, 0, 0] = -3
    logits.requires_grad_()
    loss(logits.sigmoid(), torch.zeros(1, 3, 3, dtype=torch.uint8), torch.tensor([1]), torch.tensor([False])).backward()
    assert (logits.grad < 0.9 * logits.grad.min()).sum() == expected_cell_count
