"""Composition of the config groups."""

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra

from forgery import HOME
from forgery.config.compose import to_settings
from forgery.config.paths import quote_path_override
from forgery.errors import UserError
from tests.helpers import compose_config, run_training


@pytest.mark.parametrize("file", sorted(HOME.glob("conf/*/*.yaml")), ids=lambda path: f"{path.parent.name}={path.stem}")
def test_every_group_option_composes(file):
    group = file.parent.name
    required_overrides = ["model=temporal"] if file.stem == "clip" else []
    config = compose_config(
        f"{'+' * (group in ('experiment', 'method', 'metrics'))}{group}={file.stem}", *required_overrides
    )
    root_keys = [("data", f"{name}root") for name in ("", "base_", "ffpp_", "reals_")]
    for section, key in [*root_keys, ("backbone", "model"), ("task", "generators")]:
        if key in config[section].keys() and key not in config[section]:  # noqa: SIM118
            config[section][key] = "given"
    assert to_settings(config).train.steps > 0


def test_paper_budget_has_published_hyperparameters():
    settings = to_settings(compose_config("+experiment=ablation_block4", "budget=paper", "data=folder", "data.root=x"))
    assert (settings.crop.size, settings.train.lr, settings.train.weight_decay) == (299, 1e-4, 1e-3)
    assert (settings.detector.real, settings.detector.fake, settings.supervision.weight) == (6, 10, 1)
    assert (settings.backbone.weights, settings.map_supervision, settings.map_loss["name"]) == (
        "pretrained",
        "supervised",
        "paper",
    )


def test_external_component_arguments_are_unchanged():
    overrides = ["data._target_=mine.read", "+data.weights=[1,2]", "+data.root=s3_bucket", "+attention.checkpoint=a"]
    settings = to_settings(compose_config(*map(quote_path_override, overrides)))
    assert (settings.data["weights"], settings.data["root"], settings.attention["checkpoint"]) == (
        [1, 2],
        "s3_bucket",
        "a",
    )


def test_compose_restores_enclosing_hydra_application(tmp_path):
    (tmp_path / "outer.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path)):
        assert compose_config("seed=3").seed == 3
        assert hydra.compose("outer").answer == 42


def test_compose_leaves_hydra_uninitialised():
    compose_config()
    assert not GlobalHydra.instance().is_initialized()


def test_resume_rejects_changed_training_setting(detector_run):
    with pytest.raises(UserError, match=r"train\.lr cannot change"):
        run_training(detector_run, f"resume={detector_run}", "train.lr=1")
