import cv2
import numpy as np
import pytest

from forgery.data.augment import Lettering, Recompress, Retouch
from tests.synthetic_media import create_texture

SIZE = 96
SEEDS = range(20)
NOISE = np.random.default_rng(0).normal(0, 4, (SIZE, SIZE, 1))
NOISY_TEXTURE = (create_texture(0, (SIZE, SIZE)) + NOISE).clip(0, 255).astype(np.uint8)


def apply_transform(transform, image, seed):
    transform.set_random_seed(seed)
    return transform(image=image)["image"]


def compute_block_means(image):
    return cv2.resize(image, (4, 4), interpolation=cv2.INTER_AREA).astype(int)


@pytest.mark.parametrize("transform_class", [Recompress, Retouch, Lettering])
def test_output_is_determined_by_seed(transform_class):
    outputs = [apply_transform(transform_class(p=1), NOISY_TEXTURE, seed) for seed in (0, 0, 1)]
    assert np.array_equal(outputs[0], outputs[1]) and not np.array_equal(outputs[0], outputs[2])


@pytest.mark.parametrize("transform_class", [Recompress, Retouch, Lettering])
def test_shape_dtype_mask_and_input_are_preserved(transform_class):
    image, mask = NOISY_TEXTURE.copy(), np.eye(SIZE, dtype=np.uint8)
    output = transform_class(p=1)(image=image, mask=mask)
    assert (output["image"].shape, output["image"].dtype) == (image.shape, np.uint8)
    assert np.array_equal(output["mask"], np.eye(SIZE)) and np.array_equal(image, NOISY_TEXTURE)


def test_recompress_removes_detail_finer_than_sides():
    stripes = np.full((SIZE, SIZE, 3), 68, np.uint8)
    stripes[:, np.arange(SIZE) % 4 < 2] = 188  # a period of 4 pixels, with standard deviation 60
    for seed in SEEDS:
        assert apply_transform(Recompress((24, 24)), stripes, seed).std() < 10
        assert apply_transform(Recompress((SIZE, SIZE)), stripes, seed).std() > 10


@pytest.mark.parametrize("moving", [0, 1])
def test_recompress_preserves_low_frequencies(moving):
    for seed in SEEDS:
        output = apply_transform(Recompress(moving=moving), NOISY_TEXTURE, seed)
        assert np.abs(compute_block_means(output) - compute_block_means(NOISY_TEXTURE)).mean() < 4


def test_recompress_moving_changes_only_the_h264_fraction():
    is_changed = [
        not np.array_equal(*(apply_transform(Recompress(moving=moving), NOISY_TEXTURE, seed) for moving in (0, 1)))
        for seed in range(100)
    ]
    assert np.mean(is_changed) == pytest.approx(0.9 * 0.4, abs=0.15)


def test_retouch_removes_noise_and_preserves_edges():
    step_edge = np.full((SIZE, SIZE, 3), 60.0)
    step_edge[:, SIZE // 2 :] = 190
    image = (step_edge + NOISE).astype(np.uint8)
    outputs = np.array([apply_transform(Retouch(p=1), image, seed) for seed in SEEDS], float)
    assert np.median(outputs[:, :, :40].std(axis=(1, 2, 3))) < NOISE.std() / 2
    assert (outputs[:, :, SIZE // 2] - outputs[:, :, SIZE // 2 - 1]).mean(axis=(1, 2)).min() > 115


def test_lettering_draws_text_on_a_minority_of_pixels():
    background = np.full((SIZE, SIZE, 3), 100, np.uint8)
    for seed in SEEDS:
        assert 0 < (apply_transform(Lettering(p=1), background, seed) != background).any(axis=2).mean() < 0.5


def test_lettering_draws_both_watermarks_and_lower_half_captions():
    background = np.full((SIZE, SIZE, 3), 100, np.uint8)
    outputs = [apply_transform(Lettering(p=1), background, seed) for seed in SEEDS]
    watermarks = [output for output in outputs if (output[: SIZE // 2] != 100).any()]
    assert 5 <= len(watermarks) <= len(outputs) - 5
    assert max(watermark.max() for watermark in watermarks) < 200  # translucent: opaque white would be 255
