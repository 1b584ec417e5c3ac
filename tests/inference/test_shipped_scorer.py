import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from sklearn.metrics import roc_auc_score

import forgery
from forgery.detection.checkpoint import load_detector_checkpoint
from forgery.detection.model_path import PRETRAINED_PATH
from forgery.inference.detector import Detector
from forgery.inference.torch_scorer import TorchScorer
from forgery.storage.files import compute_content_digest, get_cache_directory
from tests.synthetic_media import create_scene


@pytest.fixture
def small_shipped_checkpoint(detector_run, monkeypatch):
    """Return a small checkpoint that is patched in as the shipped detector."""
    checkpoint = detector_run / "checkpoints/best.ckpt"
    for module in ("shipped_scorer", "loading"):
        monkeypatch.setattr(f"forgery.inference.{module}.PRETRAINED_PATH", checkpoint)
    return checkpoint


@pytest.fixture
def photograph_paths(real_data_directory):
    return sorted((real_data_directory / "data/photos").glob("*/*/*.jpg"))[::200]


def assert_logit_matches_torch(checkpoint):
    inputs = {"images": create_scene(size=(64, 64))[None]}
    expected = TorchScorer.load(checkpoint, "cpu")(inputs).logit
    assert forgery.load_detector(checkpoint, "cpu").score_batch(inputs).logit == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"fast": None}, {"fast": False}])
def test_score_is_independent_of_job_size(small_shipped_checkpoint, square_faces, monkeypatch, options):
    for module in ("devices", "inference.torch_scorer"):  # bfloat16 support must not change the default precision
        monkeypatch.setattr(f"forgery.{module}.has_bf16", lambda on_gpu: True)
    images = [create_scene((5, 10, 72), seed=seed) for seed in range(200)]
    detector = forgery.load_detector(small_shipped_checkpoint, "cpu", **options)
    expected = [detector(image).score for image in images[::40]]
    assert len(set(expected)) > 1
    assert [result.score for result in detector(images)[::40]] == pytest.approx(expected, abs=1e-6)


def test_network_hooks_take_effect(small_shipped_checkpoint, square_faces):
    detector, image = forgery.load_detector(small_shipped_checkpoint, "cpu"), create_scene((5, 10, 72))
    expected, hook_calls = detector(image).score, []
    detector.network.register_forward_hook(lambda *args: hook_calls.append(args))
    assert detector(image).score == pytest.approx(expected, abs=1e-4) and hook_calls


def test_corrupt_cached_copy_is_exported_again(small_shipped_checkpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path))
    assert_logit_matches_torch(small_shipped_checkpoint)
    [copy_path] = get_cache_directory().glob("models/pretrained-*.onnx")
    weights = max((tensor.raw_data for tensor in onnx.load(copy_path).graph.initializer), key=len)
    corrupt_content = copy_path.read_bytes().replace(weights, bytes(len(weights)))  # the file still loads
    copy_path.write_bytes(corrupt_content)
    assert_logit_matches_torch(small_shipped_checkpoint)
    assert copy_path.read_bytes() != corrupt_content


def test_unwritable_cache_falls_back_to_torch(small_shipped_checkpoint, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path / "file"))  # no directory can be created under a file
    assert_logit_matches_torch(small_shipped_checkpoint)


def test_shipped_checkpoint_is_small_and_calibrated():
    metadata, _ = load_detector_checkpoint(PRETRAINED_PATH)
    assert PRETRAINED_PATH.stat().st_size < 10e6 and metadata.calibration.threshold and metadata.out_of_distribution


def test_shipped_metadata_contains_no_file_path():
    metadata, _ = load_detector_checkpoint(PRETRAINED_PATH)
    assert "/" not in repr([metadata.model, metadata.about])


@pytest.mark.real_data
def test_cached_copy_matches_torch(photograph_paths):
    expected_results = Detector(TorchScorer.load(PRETRAINED_PATH, "cpu"))(photograph_paths)
    for actual, expected in zip(forgery.load_detector(device="cpu")(photograph_paths), expected_results, strict=True):
        assert actual.score == pytest.approx(expected.score, abs=1e-4)
        assert (actual.verdict, actual.kind) == (expected.verdict, expected.kind)
        np.testing.assert_allclose(actual.map, expected.map, atol=1e-3)
        np.testing.assert_allclose(actual.features, expected.features, atol=1e-3)


@pytest.mark.real_data
def test_cached_copy_runs_without_torch_or_telemetry(photograph_paths, tmp_path):
    path = photograph_paths[0]
    forgery.load_detector(device="cpu")(path)  # fills the cache
    program = f"import forgery, sys; forgery.load_detector(device='cpu')('{path}'); sys.exit('torch' in sys.modules)"
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
    assert not list(tmp_path.iterdir())  # ONNX Runtime would store its telemetry ID here


@pytest.mark.real_data
def test_shipped_detector_accuracy_on_unseen_photographs(real_data_directory):
    """Loading the shipped detector downloads its backbone."""
    metadata, detector = load_detector_checkpoint(PRETRAINED_PATH)[0], forgery.load_detector()
    seen_digests = {*metadata.seen.tolist(), *metadata.validated_on.tolist()}

    def score_unseen_images(subdirectory):
        paths = sorted((real_data_directory / "data/photos" / subdirectory).glob("*.jpg"))
        unseen_paths = [path for path in paths if compute_content_digest(path) not in seen_digests]
        assert 15 <= len(unseen_paths) < len(paths) / 3
        return detector(unseen_paths[:: len(unseen_paths) // 15])

    reals = score_unseen_images("real/ciplab") + score_unseen_images("real/ffhq")
    assert [result.verdict for result in reals].count("fake") <= 2
    composites, generated = score_unseen_images("fake/ciplab"), score_unseen_images("fake/stylegan2")
    for fakes in (composites, generated):
        assert roc_auc_score([0] * len(reals) + [1] * len(fakes), [result.score for result in reals + fakes]) > 0.85
    # At the stated miss rate of 10%, the miss rate on 30 fakes exceeds 20% with probability 0.025.
    assert np.mean([result.verdict == "real" for result in composites + generated]) <= 0.2
