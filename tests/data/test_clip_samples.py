"""Tests of cropping and augmenting clips and landmarks."""

import numpy as np
import pytest

from forgery.data.albumentations import A
from forgery.data.cache.prepare import prepare_crops
from forgery.data.cache.shards import Crop
from forgery.data.dataset import Augmentation, SampleDataset
from forgery.data.pseudo_fakes.source import SourceMixture
from forgery.data.pseudo_fakes.swaps import Swaps
from forgery.data.readers import folder
from forgery.data.sampling import SampleRequest
from forgery.faces.crop import CropConfig, to_crop_coordinates
from forgery.faces.identity import TEMPLATE
from forgery.media.clips import build_clips, collect_frame_indices, group_into_clips
from tests.synthetic_media import create_scene, save_image, save_video

CLIPS = [[0, 2, 4, 6], [1, 3, 5, 7], [2, 4, 6, 8], [13, 15, 17, 19]]


def test_clips_are_shifted_to_lie_within_video():
    assert build_clips([0, 5, 6, 19], 20, 4, 2) == CLIPS


def test_video_shorter_than_clip_gives_no_clips():
    assert not build_clips([3], 6, 4, 2)


def test_overlapping_clips_are_grouped_from_one_frame_stream():
    assert list(group_into_clips(((index, index) for index in collect_frame_indices(CLIPS)), CLIPS)) == CLIPS


def test_only_clips_with_a_missing_frame_are_dropped():
    frames = ((index, index) for index in collect_frame_indices(CLIPS) if index != 6)
    assert list(group_into_clips(frames, CLIPS)) == [CLIPS[1], CLIPS[3]]


@pytest.fixture
def clip_dataset(tmp_path, square_faces):
    save_video(tmp_path / "real/moving.mp4", [create_scene((20 + 2 * index, 10, 72)) for index in range(4)])
    save_video(tmp_path / "real/still.mp4", [create_scene((20, 10, 72), seed=1)] * 4)
    save_video(tmp_path / "real/cut.mp4", [create_scene((20, 10, 72), seed=2 + index // 2) for index in range(4)])
    save_image(tmp_path / "real/photograph.png", create_scene((20, 10, 72)))
    return prepare_crops([folder.read(str(tmp_path))], CropConfig(48, frames=4), 4, 1)


def test_images_and_clips_with_identity_change_are_skipped(clip_dataset):
    assert clip_dataset.manifest.name.tolist() == ["real/moving.mp4", "real/still.mp4"]
    assert len(clip_dataset.skipped) == 2


def test_crop_window_is_fixed_within_clip(clip_dataset):
    left_edges = (clip_dataset.open_crops().read_clip(0).image[:, 24].mean(axis=2) > 128).argmax(axis=1)
    assert np.diff(left_edges).tolist() == [1, 1, 1]


@pytest.mark.parametrize(("flicker", "is_static"), [(0, True), (1, False)])
def test_clip_frames_share_augmentation_unless_flickering(clip_dataset, flicker, is_static):
    augment = A.Compose([A.Affine(rotate=(-20, 20), p=1), A.RandomBrightnessContrast(p=1)])
    samples = SampleDataset(clip_dataset, SourceMixture([Swaps()], [1], flicker), 1, augment)
    clip = samples[SampleRequest(1, 5, pseudo_fake=True)].image.float()
    assert clip.shape == (4, 48, 48, 3)
    assert (clip.diff(dim=0).abs().mean() < 0.3) == is_static


def test_flip_transforms_landmarks_and_swaps_their_indices(model):
    points = (32 + 1.5 * model.mean[model.landmarks68, :2] * [1, -1]).round() + 0.5
    image = np.zeros((64, 64, 3), np.uint8)
    image[int(points[36, 1]), int(points[36, 0])] = 255
    augment = Augmentation(A.Compose([A.HorizontalFlip(p=1), A.Affine(rotate=(15, 15), p=1)]), moves_landmarks=True)
    augmented = augment(Crop(image, image[..., 0], points), 0)
    marker_centroid = (
        np.average(np.mgrid[:64, :64][::-1].reshape(2, -1), axis=1, weights=augmented.image[..., 0].ravel()) + 0.5
    )
    assert augmented.landmarks[45] == pytest.approx(marker_centroid, abs=0.3)


def test_crop_window_maps_five_points_to_template():
    scaled_rotation = 2.5 * np.exp(0.4j)
    points = (TEMPLATE @ [1, 1j] * scaled_rotation + (90 + 40j)).view(float).reshape(5, 2)
    window, roll = CropConfig(112, template=TEMPLATE.tolist()).compute_crop_window(np.zeros(4), points, 0)
    assert to_crop_coordinates(points, window, 112, roll) == pytest.approx(TEMPLATE)
