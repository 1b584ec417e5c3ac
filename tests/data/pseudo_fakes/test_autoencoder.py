from dataclasses import replace
from unittest.mock import Mock

import cv2
import httpx2
import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL

from forgery.data.dataset import SampleDataset
from forgery.data.pseudo_fakes import autoencoder
from forgery.data.pseudo_fakes.autoencoder import cache_reconstructions, reconstruct_with_vae
from forgery.data.pseudo_fakes.regenerated import VaeReconstructions
from forgery.data.pseudo_fakes.source import SourceMixture
from forgery.data.sampling import SampleRequest
from forgery.detection import datamodule
from forgery.errors import UserError
from tests.synthetic_media import create_texture

IMAGE = create_texture(0, (48, 48))


@pytest.fixture
def tiny_vae(monkeypatch, tmp_path):
    """Return a randomly initialised VAE with the latent stride of Stable Diffusion's, loaded as its replacement."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            block_out_channels=(4,) * 4,
            norm_num_groups=2,
        )
    monkeypatch.setattr(autoencoder, "_get_autoencoder", Mock(return_value=model))
    monkeypatch.setattr(autoencoder, "get_cache_directory", lambda: tmp_path)
    monkeypatch.setattr(autoencoder, "ENCODED_SIZES", (16, 24))
    return model


def test_reconstruction_matches_diffusers_forward_pass(tiny_vae, monkeypatch):
    monkeypatch.setattr(autoencoder, "ENCODED_SIZES", (48,))
    monkeypatch.setattr(autoencoder, "MAX_LATENT_NOISE_STD", 0)
    with torch.no_grad():
        decoded = tiny_vae(torch.from_numpy(IMAGE).permute(2, 0, 1)[None] / 255 * 2 - 1).sample
    expected = ((decoded[0].permute(1, 2, 0) / 2 + 0.5).clamp(0, 1) * 255).numpy()
    output = reconstruct_with_vae(IMAGE)
    assert output.dtype == np.uint8 and np.abs(output - expected).max() < 0.6


def test_encoded_size_varies_by_image_but_output_size_does_not(tiny_vae):
    sizes = set()
    tiny_vae.encoder.register_forward_pre_hook(lambda _, inputs: sizes.add(inputs[0].shape[-1]))
    assert {reconstruct_with_vae(create_texture(seed, (48, 48))).shape for seed in range(12)} == {(48, 48, 3)}
    assert sizes == {16, 24}


def test_batched_cache_matches_reconstruction_on_demand(tiny_vae, sample_crops, monkeypatch, tmp_path):
    crops = sample_crops.filter_rows(sample_crops.manifest.index < 6).open_crops()
    expected = np.array([reconstruct_with_vae(crops[row].image) for row in range(6)], int)
    monkeypatch.setattr(autoencoder, "get_cache_directory", lambda: tmp_path / "batched")
    for rank in range(2):
        cache_reconstructions(crops, torch.device("cpu"), rank, world_size=2)
    autoencoder._get_autoencoder.side_effect = AssertionError("cache miss")
    assert np.abs([reconstruct_with_vae(crops[row].image) for row in range(6)] - expected).max() <= 2


def test_complete_cache_loads_no_model(tiny_vae, sample_crops):
    crops = sample_crops.filter_rows(sample_crops.manifest.index < 3).open_crops()
    cache_reconstructions(crops, torch.device("cpu"))
    autoencoder._get_autoencoder.reset_mock()
    cache_reconstructions(crops, torch.device("cpu"))
    autoencoder._get_autoencoder.assert_not_called()


@pytest.mark.parametrize(("device", "is_precomputed"), [("cpu", False), ("cuda", True)])
@pytest.mark.parametrize(("pseudo_fake_fraction", "splits"), [(0.5, ["train"]), (1, ["train", "val"])])
def test_disk_use_is_stated_before_training(
    sample_crops, monkeypatch, device, is_precomputed, pseudo_fake_fraction, splits
):
    calls = Mock()
    monkeypatch.setattr(autoencoder, "logger", calls)
    monkeypatch.setattr(datamodule, "cache_reconstructions", calls.cache)
    config = datamodule.BatchConfig(
        real_count=2,
        fake_count=2,
        seed=0,
        augment=None,
        paired=False,
        pseudo_fakes=SourceMixture([VaeReconstructions()], [1]),
        pseudo_fake_fraction=pseudo_fake_fraction,
    )
    manifest = sample_crops.manifest
    manifest = manifest.assign(split=np.array(["train", "train", "val", "test"])[manifest.person.factorize()[0] % 4])
    data = datamodule.DetectorDataModule(replace(sample_crops, manifest=manifest), config, Mock())
    data.trainer = Mock(**{"strategy.root_device": torch.device(device)})
    data.setup("fit")
    real_count = (manifest.split.isin(splits) & (manifest.label == 0)).sum()
    message, *arguments = calls.mock_calls[0].args
    assert f"of {real_count} crops" in message % tuple(arguments) and "GB" in message
    assert sum(len(call.args[0]) for call in calls.cache.mock_calls) == real_count * is_precomputed


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_truncated_cache_file_is_recomputed(tiny_vae, tmp_path, kept_bytes):
    expected = reconstruct_with_vae(IMAGE)
    [path] = tmp_path.rglob("*.png")
    content = path.read_bytes()
    path.write_bytes(content[:kept_bytes])
    assert np.array_equal(reconstruct_with_vae(IMAGE), expected) and path.read_bytes() == content


def test_whole_reconstruction_is_labelled_fully_synthetic(tiny_vae, sample_crops):
    dataset = SampleDataset(sample_crops, SourceMixture([VaeReconstructions()], [1]))
    real, fake = (dataset[SampleRequest(dataset.real_rows[0], 0, pseudo_fake)] for pseudo_fake in (False, True))
    assert fake.label and fake.is_fully_synthetic and (fake.mask == 255).all()
    assert not real.is_fully_synthetic


@pytest.mark.parametrize("error_type", [OSError, httpx2.RemoteProtocolError])
def test_failed_download_raises_user_error(monkeypatch, error_type):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error_type("interrupted")))
    autoencoder._get_autoencoder.cache_clear()
    with pytest.raises(UserError, match="pseudo_fakes=video"):
        reconstruct_with_vae(IMAGE)


@pytest.mark.real_data
def test_pretrained_vae_reconstructs_a_face_closely(real_data_directory, sample_crops):
    image = sample_crops.open_crops()[0].image
    assert 25 < cv2.PSNR(reconstruct_with_vae(image), image) < 50
