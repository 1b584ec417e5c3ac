import pytest
import timm
import torch

from forgery.generation import losses


def test_region_l1_uses_region_weights():
    errors = losses.compute_region_l1(torch.ones(5, 3, 1, 1), torch.zeros(5, 3, 1, 1), torch.arange(5).view(5, 1, 1, 1))
    assert errors.tolist() == [0, 2, 4, 3, 3]


def test_gan_losses_are_least_squares():
    assert losses.compute_adversarial_loss(torch.tensor([0.25])) == 0.75**2
    assert losses.compute_discriminator_loss(torch.tensor([0.25]), torch.tensor([0.5])) == 0.25**2 + 0.5**2


@pytest.fixture
def vgg(monkeypatch):
    network = timm.create_model("vgg16", num_classes=0, mlp_ratio=0.01)
    monkeypatch.setattr(losses, "create_timm_model", lambda *args, **kwargs: network)
    return network


def test_perceptual_loss_matches_vgg16_feature_distance(vgg):
    image, target = torch.rand(2, 1, 3, 32, 32)
    mean, std = (torch.tensor(vgg.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    expected = sum(
        (vgg.features[:end]((image - mean) / std) - vgg.features[:end]((target - mean) / std)).abs().mean()
        for end in (4, 9, 16)
    )
    assert losses.PerceptualLoss("random", 3)(image, target).item() == pytest.approx(expected.item(), rel=1e-4)


def test_perceptual_loss_has_empty_state_dict(vgg):
    assert losses.PerceptualLoss("random", 3).state_dict() == {}
