import pytest
import torch

from forgery.detection.methods.ucf import compute_triplet_loss, sample_partners


def test_sample_without_candidate_is_paired_with_itself():
    is_candidate = torch.tensor([[0, 0, 1], [0, 0, 0], [1, 0, 0]]).bool()
    assert sample_partners(is_candidate).tolist() == [2, 1, 0]


@pytest.mark.parametrize(("distance", "expected"), [(1, 2), (4, 0)])
def test_triplet_loss_is_margin_minus_class_distance(distance, expected):
    classes = torch.tensor([0, 0, 1, 1])
    assert compute_triplet_loss(distance * classes[:, None], classes, margin=3) == pytest.approx(expected, abs=1e-4)
