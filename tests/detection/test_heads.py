import numpy as np
import pytest
import torch

from forgery.detection.heads import MamHead, PcaHead


@pytest.mark.parametrize("sign", [1, -1])
def test_pca_head_matches_equation_1_with_positive_fakes(sign):
    torch.manual_seed(0)
    labels, head = torch.tensor([0, 0, 1, 1, 1]), PcaHead(12, (4, 4))
    features = torch.randn(5, 12, 4, 4) + sign * labels[:, None, None, None] * torch.randn(12, 1, 1)
    cell_features = features.permute(0, 2, 3, 1).reshape(-1, 12).numpy()
    projection = (
        (cell_features - cell_features.mean(axis=0)) @ np.linalg.svd(cell_features - cell_features.mean(axis=0))[2][0]
    ).reshape(5, 1, 4, 4)
    expected = torch.tensor(projection * np.sign(projection[2:].mean())).sigmoid()
    assert torch.allclose(head(features, labels), expected, atol=1e-4)
    assert torch.allclose(head.eval()(features, None), expected, atol=1e-4)
    head.train()(features + 1, labels)
    assert np.allclose(head.mean, cell_features.mean(axis=0) + 0.1, atol=1e-5)


def test_mam_bases_span_training_masks():
    masks = (torch.rand(40, 3) @ torch.rand(3, 36) / 3).view(40, 1, 6, 6)
    head = MamHead(4, (6, 6))
    head.fit(masks)
    bases, centred = head.bases.flatten(1)[:3], (masks - head.mean).flatten(1)
    assert torch.allclose(centred @ torch.linalg.pinv(bases) @ bases, centred, atol=1e-5)
