import pytest
import torch
from torch.nn import functional as F
from torch.utils.data import default_collate

from forgery.checkpoints.metadata import select_submodule_weights
from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import sample
from forgery.data.sampling import SampleRequest
from forgery.generation.datamodule import build_pair_dataset
from forgery.generation.losses import compute_masked_l1
from forgery.generation.metadata import GeneratorMetadata
from tests.helpers import TINY_GENERATOR, load_weights, read_metrics, run_training


@pytest.mark.parametrize(
    "overrides",
    [
        "task=vfrn task.guidance=parsing task.norm=adain generator.warp=false",
        "task=vfrn task.guidance=segments task.coarse_to_fine=false",
        "task=abm task.gamma=none strategy.precision=bf16-mixed",
        "task=vfrn strategy.precision=bf16-mixed",
        "task=blender strategy.precision=bf16-mixed",
    ],
)
def test_ablations_and_mixed_precision_update_output_layers(tmp_path, overrides):
    metrics = run_training(tmp_path, *TINY_GENERATOR, "train.steps=2", *overrides.split())
    weights = load_weights(tmp_path, "best")
    assert all(weight.any() for name, weight in weights.items() if ".output." in name)  # initialised to zero
    assert metrics["test"]["n_people"] > 0


def test_detail_stage_freezes_coarse_generator(tmp_path, generators):
    """Both runs have two coarse steps."""
    run_training(tmp_path, *TINY_GENERATOR, "task=vfrn", "train.steps=8", "task.coarse_share=0.25")
    short_run, long_run = load_weights(generators / "vfrn"), load_weights(tmp_path)
    assert all(torch.equal(short_run[name], long_run[name]) for name in short_run if name.startswith("network.coarse"))
    assert not torch.equal(short_run["network.detail.output.weight"], long_run["network.detail.output.weight"])


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_vfrn_without_warp_learns_source_colour(tmp_path, precision):
    """The untrained network outputs a uniform grey face."""
    overrides = [
        *TINY_GENERATOR,
        "task=vfrn",
        "generator.warp=false",
        "crop.size=32",
        f"strategy.precision={precision}",
    ]
    untrained = run_training(tmp_path / "untrained", *overrides, "train.lr=1e-9")["test"]
    schedule = ["train.steps=150", "train.val_every=150", "train.lr=4e-3", "task.coarse_share=0.9", "generator.batch=4"]
    trained = run_training(tmp_path / "trained", *overrides, *schedule)["test"]
    assert trained["face_l1"] < 0.75 * untrained["face_l1"]
    assert trained["face_l1"] < 0.85 * trained["face_l1_from_another_person"]


@pytest.fixture(scope="module")
def paper_vfrn_outputs(tmp_path_factory):
    """Train the paper's VFRN briefly. Return a batch of rendered identities of another seed, with three outputs.

    For `output_of_other_source` and `output_of_other_guide`, that input is replaced by another identity's.
    """
    run = tmp_path_factory.mktemp("paper_vfrn")
    schedule = ["train.steps=200", "train.val_every=200", "train.lr=4e-3", "task.coarse_share=0.9", "generator.batch=4"]
    run_training(run, *TINY_GENERATOR, "+experiment=paper_vfrn", "generator.width=8", "task.bottleneck=8", *schedule)
    metadata, weights = GeneratorMetadata.load_checkpoint(run, "vfrn")
    network = metadata.build_network().requires_grad_(False)
    network.load_state_dict(select_submodule_weights("network", weights))
    listing = sample.read(people=6, frames=2, seed=1)
    listing.keep_reals()
    pairs = build_pair_dataset(metadata, prepare_crops([listing], metadata.crop, 1, 1), metadata.build_reconstructor())
    batch = default_collate([pairs[SampleRequest(row, row)] for row in range(len(pairs))])
    outputs = {
        f"output_of_other_{name}": network(batch | {name: batch[name].roll(2, 0)}) for name in ("source", "guide")
    }
    return batch | outputs | {"output": network(batch)}


def test_paper_vfrn_follows_source_in_appearance(paper_vfrn_outputs):
    batch = paper_vfrn_outputs
    error, other_source_error = (
        compute_masked_l1(batch[name], batch["target"], batch["mask"]).mean()
        for name in ("output", "output_of_other_source")
    )
    assert error < 0.75 * other_source_error


def test_paper_vfrn_follows_guide_in_pose(paper_vfrn_outputs):
    """Fine structure shows where the facial components are. The outline is excluded, because it is an input."""
    batch = paper_vfrn_outputs
    is_interior = (F.avg_pool2d(batch["mask"], 5, 1, 2) > 0.99).expand(-1, 3, -1, -1)
    structures = [
        (batch[name] - F.avg_pool2d(batch[name], 5, 1, 2))[is_interior]
        for name in ("target", "output", "output_of_other_guide")
    ]
    _, correlation, other_guide_correlation = torch.corrcoef(torch.stack(structures))[0]
    assert correlation > other_guide_correlation + 0.04  # they are equal if the guide is ignored


@pytest.mark.parametrize(("task", "metric_name"), [("vfrn", "face_l1"), ("abm", "face_l1"), ("blender", "l1")])
def test_mixed_precision_metric_matches_float32(tmp_path, generators, task, metric_name):
    metrics = run_training(tmp_path, *TINY_GENERATOR, f"task={task}", "strategy.precision=bf16-mixed")
    assert metrics["test"][metric_name] == pytest.approx(read_metrics(generators / task)["test"][metric_name], rel=0.05)


def test_abm_learns_to_correct_colour_and_illumination(tmp_path):
    """The control, with a negligible learning rate, only matches the mean skin colour."""
    overrides = [*TINY_GENERATOR, "task=abm", "crop.size=32"]
    untrained = run_training(tmp_path / "untrained", *overrides, "train.lr=1e-9")["test"]
    schedule = ["train.steps=150", "train.val_every=150", "train.lr=4e-3", "generator.batch=4"]
    trained = run_training(tmp_path / "trained", *overrides, *schedule)["test"]
    assert trained["face_l1"] < 0.9 * untrained["face_l1"]
    assert trained["skin_colour_error"] < 0.9 * untrained["skin_colour_error"]


def test_blender_learns_to_outperform_pasting(tmp_path):
    """The margin is small, because each rendered frame has a random background that the source cannot predict."""
    overrides = [*TINY_GENERATOR, "task=blender", "generator.warp=false", "crop.size=32"]
    untrained = run_training(tmp_path / "untrained", *overrides, "train.lr=1e-9")["test"]
    schedule = ["train.steps=100", "train.val_every=100", "train.lr=4e-3"]
    trained = run_training(tmp_path / "trained", *overrides, *schedule)["test"]
    assert trained["l1"] < trained["l1_of_pasting"] < untrained["l1"]
