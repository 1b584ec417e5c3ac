import numpy as np
import pandas as pd
import pytest

from forgery.generation.evaluation.likeness import PAIR_GROUPS, reduce_embeddings
from tests.helpers import TINY_GENERATOR, read_metrics, run_training


@pytest.mark.parametrize(
    ("target_yaw", "expected"), [(2, [[-5], [-45, 40], []]), (44, [[], [-5], [-45]]), (85, [[], [], []])]
)
def test_pair_groups_select_sources_by_yaw(target_yaw, expected):
    yaws = np.array([-88, -45, -5, 40, 80])
    assert [yaws[group.select_sources(yaws, target_yaw)].tolist() for group in PAIR_GROUPS] == expected


def test_csim_to_other_people_is_mean_over_sources_of_other_identities():
    rng = np.random.default_rng(0)
    outputs, sources, identities = rng.normal(size=(20, 8)), rng.normal(size=(20, 8)), rng.integers(4, size=20)
    has_pair = rng.random(20) < 0.7
    outputs[~has_pair] = sources[~has_pair] = np.nan
    expected = [
        (sources[has_pair & (identities != identity)] @ output).mean()
        for output, identity in zip(outputs, identities, strict=True)
    ]
    reduced = reduce_embeddings({"output_embedding": outputs, "source_embedding": sources}, identities)
    assert list(reduced) == ["csim_to_other_people"]
    np.testing.assert_allclose(reduced["csim_to_other_people"], expected)


def test_missing_embedder_leaves_csim_null_with_reason(generators):
    metrics = read_metrics(generators / "vfrn")["test"]
    assert metrics["csim"] is None and "MobileFaceNet" in metrics["csim_reason"]


@pytest.mark.real_data
def test_csim_separates_warped_source_from_grey_face(tmp_path, real_data_directory):
    """Untrained, VFRN outputs the warped source with `generator.warp`, and a grey face without it."""
    for path in (real_data_directory / "data/london").glob("*_front/0[01]?_*.jpg"):
        (tmp_path / "london" / path.parent.name).mkdir(parents=True, exist_ok=True)
        (tmp_path / "london" / path.parent.name / path.name).write_bytes(path.read_bytes())
    overrides = [*TINY_GENERATOR[1:], "task=vfrn", "data=london", f"data.root={tmp_path}/london", "crop.size=64"]
    overrides += ["train.lr=1e-9", "train.steps=2", "task.coarse_to_fine=false"]
    warped, grey = (run_training(tmp_path / str(warp), *overrides, f"generator.warp={warp}") for warp in (True, False))
    assert grey["test"]["csim_of_frontal_pairs"] < 0.3 < 0.6 < warped["test"]["csim_of_frontal_pairs"]
    assert warped["test"]["csim_to_other_people"] < 0.3 < 0.7 < grey["test"]["csim_of_true_target"]
    assert warped["test"]["pose_error"] < grey["test"]["pose_error"]
    assert warped["val"]["csim"] > 0.6
    assert not pd.read_csv(tmp_path / "True/scores.csv").filter(like="embedding").size
