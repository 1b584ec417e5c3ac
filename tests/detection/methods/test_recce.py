import pytest
import torch

from forgery.detection.methods.recce import NeighbourAggregation, compute_metric_loss


def test_metric_loss_matches_hand_computed_distances():
    embeddings = torch.tensor([[1.0, 0], [0, 2], [-3, 0], [0, -1]])
    # The reals are 0.5 apart. The real-fake distances are 1, 0.5, 0.5 and 1.
    assert compute_metric_loss(embeddings, torch.tensor([0, 0, 1, 1])) == pytest.approx(1 + 0.5 - 0.75)


def test_encoder_cell_aggregates_only_corresponding_decoder_block():
    torch.manual_seed(0)
    cells, decoded = torch.randn(1, 3, 3, 16), torch.randn(1, 16, 6, 6, requires_grad=True)
    NeighbourAggregation(16, 16, 16, ratio=2)(cells, cells, decoded)[0, 1, 2].sum().backward()
    assert decoded.grad[0].any(dim=0).nonzero().tolist() == [[2, 4], [2, 5], [3, 4], [3, 5]]
