import shutil
from dataclasses import replace

import numpy as np
import pytest

from forgery.faces.reconstruct import Reconstructor
from forgery.generation.face_cache import FaceCache


@pytest.fixture
def fitted_crops(monkeypatch):
    """Return a list to which every fit appends its crops."""
    crops, fit_parameters = [], Reconstructor.fit_parameters

    def record_and_fit(self, images, *args):
        crops.extend(images)
        return fit_parameters(self, images, *args)

    monkeypatch.setattr(Reconstructor, "fit_parameters", record_and_fit)
    return crops


def test_cached_face_matches_direct_reconstruction(rendered_crops):
    data, reconstructor = rendered_crops.filter_rows(np.arange(48) % 5 == 2), Reconstructor()
    cache, crops = FaceCache(data, reconstructor), data.open_crops()
    for row, yaw in enumerate(cache.read_yaws()):
        cached, [expected] = cache.read_face(row), reconstructor([crops[row].image], [crops[row].landmarks])
        np.testing.assert_allclose(cached.image, expected.masked_image, atol=1e-6)
        np.testing.assert_array_equal(cached.rendering.segments, expected.rendering.segments)
        np.testing.assert_array_equal(cached.rendering.landmarks, expected.rendering.landmarks)
        np.testing.assert_allclose(cached.rendering.pncc, expected.rendering.pncc, atol=0.51 / 255)
        np.testing.assert_allclose(cached.rendering.depth, expected.rendering.depth, atol=0.02)
        np.testing.assert_allclose(
            *(reconstructor.model.project_vertices(face.parameters) for face in (cached, expected))
        )
        assert yaw == pytest.approx(expected.parameters.pose.yaw, abs=1e-4)


def test_renamed_shards_reuse_cached_fits(rendered_crops, fitted_crops, tmp_path):
    FaceCache(rendered_crops, Reconstructor())
    fitted_crops.clear()
    shards = [shutil.copy(shard, tmp_path / f"{index}.arrow") for index, shard in enumerate(rendered_crops.shards)]
    FaceCache(replace(rendered_crops, shards=shards), Reconstructor())
    assert not fitted_crops


def test_only_truncated_file_is_recomputed(rendered_crops, fitted_crops):
    path = FaceCache(rendered_crops, Reconstructor()).paths[0]
    content = path.read_bytes()
    path.unlink()  # truncating it in place would invalidate its memory map
    path.write_bytes(content[: len(content) // 2])
    fitted_crops.clear()
    FaceCache(rendered_crops, Reconstructor())
    assert len(fitted_crops) == (rendered_crops.manifest.shard == 0).sum() < 48
    assert path.read_bytes() == content


def test_cache_key_depends_on_face_model_and_fit_options():
    wider = Reconstructor()
    wider.model = replace(wider.model, mean=wider.model.mean * np.float32([1.1, 1, 1]))
    reconstructors = [Reconstructor(), Reconstructor(has_precise_openings=True), wider]
    assert len({reconstructor.compute_cache_key() for reconstructor in reconstructors}) == 3
