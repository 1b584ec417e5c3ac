"""Contract and training tests of the methods with several heads or losses."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import forgery
from forgery.config.compose import to_settings
from forgery.detection.module import to_public_batch
from forgery.engine.detector import build_initial_network
from forgery.engine.session import Session
from tests.helpers import SMALL_JOB, compose_config

TINY_MODELS = {
    "f3net": [],
    "srm": ["model.stage_ends=[act1,maxpool,layer1,layer2,layer4]"],
    "core": [],
    "recce": ["model.stage_ends=[maxpool,layer1,layer2,layer4]", "model.width=16"],
    "ucf": ["model.width=16"],
    "face_xray": [],
}
EXTRA_LOSSES = {
    "core": ["second_view", "consistency"],
    "recce": ["reconstruction", "metric"],
    "ucf": ["fake_type", "reconstruction", "contrastive"],
    "face_xray": ["boundary"],
}


def build_overrides(method):
    backbone = ["backbone.model=test_resnet", "backbone.weights=random"]
    return [f"+method={method}", *SMALL_JOB, *backbone, *TINY_MODELS[method], "detector.real=4", "detector.fake=4"]


def build_network(*overrides):
    return build_initial_network(to_settings(compose_config(*overrides)))[0]


@pytest.mark.parametrize("method", TINY_MODELS)
def test_method_satisfies_model_contract(method):
    settings = to_settings(compose_config(*build_overrides(method)))
    forgery.check_model(lambda: build_initial_network(settings)[0], 48)


def prepare_job(method, tmp_path, monkeypatch):
    """Return the module of a job of `method`, and its first training batch."""

    def interrupt_job(self, module, data):  # skips validation, testing and reports, which take most of a job's time
        raise InterruptedError(module, data)

    monkeypatch.setattr(Session, "fit_module", interrupt_job)
    with pytest.raises(InterruptedError) as interruption:
        forgery.train(build_overrides(method), tmp_path)
    module, data = interruption.value.args
    samples, batch_sampler = data.train_set
    return module, default_collate([samples[request] for request in batch_sampler(0)])


def test_ucf_gets_originals_of_its_fakes(tmp_path, monkeypatch):
    _, samples = prepare_job("ucf", tmp_path, monkeypatch)
    batch = to_public_batch(samples)
    is_paired_fake = (batch.labels == 1) & (batch.pair_indices >= 0)
    assert is_paired_fake.sum() == 3  # the fourth real has no fake in the sample, and so is not replaced
    assert torch.equal(batch.identities[batch.pair_indices[is_paired_fake]], batch.identities[is_paired_fake])


@pytest.mark.parametrize("method", TINY_MODELS)
def test_training_reduces_total_loss(method, tmp_path, monkeypatch):
    module, batch = prepare_job(method, tmp_path, monkeypatch)
    optimizer, losses = torch.optim.Adam(module.parameters(), 0.005), []
    for _ in range(20):
        total, terms = module.train().compute_batch_losses(batch)
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        losses.append(total.item())
    assert list(terms) == ["classifier", *EXTRA_LOSSES.get(method, [])]
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 0.01


@pytest.mark.parametrize("method", ["srm", "recce"])
def test_default_stages_cover_xception(method):
    network = build_network(f"+method={method}", "backbone.weights=random", "crop.size=64").eval()
    assert all(parameter.requires_grad for parameter in network.parameters())
    assert network(torch.zeros(1, 64, 64, 3, dtype=torch.uint8)).features.shape == (1, 2048)


def test_unknown_stage_end_lists_backbone_children():
    with pytest.raises(forgery.UserError, match=r"model\.stage_ends must name 5 children.*layer1, layer2"):
        build_network("+method=srm", "backbone.model=test_resnet", "backbone.weights=random")


def test_transformer_backbone_is_rejected():
    with pytest.raises(forgery.UserError, match="requires a convolutional timm backbone"):
        build_network("+method=ucf", "backbone.model=test_vit", "backbone.weights=random")
