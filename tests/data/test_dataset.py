import cv2
import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader

from forgery.config.compose import to_settings
from forgery.data.cache.prepare import prepare_crops
from forgery.data.dataset import SampleDataset, build_evaluation_requests, replace_fakes_with_test_blends
from forgery.data.pseudo_fakes.source import SourceMixture
from forgery.data.pseudo_fakes.swaps import Swaps
from forgery.data.readers import folder
from forgery.data.sampling import DetectorBatchSampler, SampleRequest
from forgery.engine.detector import build_batch_config
from forgery.environment import WORKER_START_METHOD
from forgery.faces.crop import CropConfig
from tests.helpers import compose_config
from tests.synthetic_media import create_scene, save_image


def compose_batch_config(*overrides):
    return build_batch_config(to_settings(compose_config(*overrides)))


def test_mask_coverage_matches_fake_type(sample_crops):
    dataset = SampleDataset(sample_crops, augment=compose_batch_config("augment=light").augment)
    for row, fake_type in enumerate(sample_crops.manifest.kind):
        fraction = dataset[SampleRequest(row, row)].mask.float().mean() / 255
        assert (
            fraction == 0
            if fake_type == "real"
            else fraction == 1
            if fake_type == "entire_synthesis"
            else 0 < fraction < 0.6
        )


def test_augmentation_depends_on_request_seed_not_worker(sample_crops):
    dataset = SampleDataset(
        sample_crops, pseudo_fake_fraction=1, augment=compose_batch_config("augment=strong").augment
    )
    sampler = DetectorBatchSampler(sample_crops.manifest.iloc[:1].assign(label=0), 1, 3, 1, seed=0)

    def load_batches(workers):
        options = {"num_workers": workers, "multiprocessing_context": WORKER_START_METHOD} if workers else {}
        loader = DataLoader(dataset, batch_sampler=[sampler(batch_index) for batch_index in range(4)], **options)
        return torch.stack([batch.image for batch in loader])

    assert len(load_batches(2).unique(dim=0)) == 4
    assert torch.equal(load_batches(2), load_batches(0))


def test_evaluation_blend_covers_the_region_in_its_fake_type(sample_crops):
    blended = replace_fakes_with_test_blends(sample_crops)
    dataset, fake_types = SampleDataset(blended), blended.manifest.kind
    fractions = np.array(
        [
            dataset[SampleRequest(*request)].mask.float().mean() / 255
            for request in build_evaluation_requests(blended.manifest).tolist()
        ]
    )
    assert np.array_equal(fractions == 0, fake_types == "real")
    assert np.array_equal(fractions > 0.13, fake_types == "self_blend/face")


def test_paired_fake_differs_from_its_real_only_under_mask(sample_crops):
    dataset = SampleDataset(
        sample_crops, SourceMixture([Swaps()], [1]), 1, compose_batch_config("augment=light").augment
    )
    for batch_index in range(10):
        real, fake = (
            dataset[request]
            for request in DetectorBatchSampler(sample_crops.manifest, 1, 1, 1, 0, paired=True)(batch_index)
        )
        is_background = cv2.dilate(fake.mask.numpy(), np.ones((9, 9))) == 0
        assert (real.label, fake.label) == (0, 1) and not torch.equal(real.image, fake.image)
        assert (real.image[is_background].int() - fake.image[is_background]).abs().max() <= 1


def test_background_augmentation_rate_is_equal_for_test_blends_and_reals(tmp_path, square_faces):
    for seed in range(300):
        save_image(tmp_path / f"{seed}.png", create_scene((40, 20, 50), seed=seed))
    data = replace_fakes_with_test_blends(prepare_crops([folder.read(str(tmp_path))], CropConfig(48, 1.8), 1, 1))
    samples = SampleDataset(data)
    crops = data.open_crops()
    is_augmented = [
        not np.array_equal(samples[SampleRequest(*request)].image[:4, :4], crops[request[0]].image[:4, :4])
        for request in build_evaluation_requests(data.manifest).tolist()
    ]
    real_fraction, fake_fraction = pd.Series(is_augmented).groupby(data.manifest.label).mean()
    assert real_fraction > 0.3
    assert abs(real_fraction - fake_fraction) < 0.12


def test_fake_shares_original_id_with_its_source_only(sample_crops):
    dataset, manifest = SampleDataset(sample_crops), sample_crops.manifest
    originals = np.array([dataset[SampleRequest(row, row)].ids.original for row in range(16)])
    names = [
        name.rpartition("/")[2] + "/synthesis" * is_whole
        for name, is_whole in zip(manifest.name, manifest.whole, strict=True)
    ]
    names = np.array(names[:16])
    assert len(set(names)) < 16
    np.testing.assert_array_equal(originals[:, None] == originals, names[:, None] == names)
