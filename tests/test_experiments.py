"""The sweep files in experiments/."""

import hydra
import pytest
import yaml

from forgery import HOME, UserError
from forgery.config.relevant import get_relevant_settings
from forgery.sweeps.runner import JobLocation, build_job_settings, read_sweep

JOB_COUNT_BY_SWEEP = {
    "placement": 8,
    "attention": 7,
    "backbones": 9,
    "generators": 3,
    "synthesis": 5,
    "guidance": 5,
    "blending": 13,
    "generalisation": 7,
    "cross_dataset": 7,
    "cross_dataset_cpu": 7,
    "leave_one_out": 4,
    "small_dffd": 36,
    "time": 3,
}


def test_every_sweep_file_has_expected_job_count():
    assert {path.stem for path in HOME.glob("experiments/*.yaml")} == {*JOB_COUNT_BY_SWEEP, "detection_table"}


@pytest.mark.parametrize("name", JOB_COUNT_BY_SWEEP)
def test_sweep_jobs_compose_to_distinct_settings(name, tmp_path):
    with hydra.initialize_config_dir(str(HOME / "conf")):
        job_overrides = [[]]
        for key, values in hydra.compose(name, return_hydra_config=True).hydra.sweeper.params.items():
            job_overrides = [
                [*overrides, f"{key}={value}"] for overrides in job_overrides for value in values.split(",")
            ]
        distinct_settings = set()
        for overrides in job_overrides:
            overrides += ["data.root=given"] if name in ("leave_one_out", "small_dffd") else []
            config = hydra.compose(name, overrides)
            sweep = read_sweep(config)
            distinct_settings.add(
                build_job_settings(
                    config, sweep, name, overrides, JobLocation("", "", tmp_path, "", 1)
                ).model_dump_json()
            )
    assert len(distinct_settings) == JOB_COUNT_BY_SWEEP[name]
    labels = {
        "_".join(
            override.partition("=")[2] for override in overrides if not override.startswith(("seed=", "data.root="))
        )
        for overrides in job_overrides
    }
    assert {label.removesuffix("_by_map") for label in [*sweep.paper, *sweep.row_titles]} <= labels


@pytest.mark.parametrize("name", JOB_COUNT_BY_SWEEP)
def test_sweep_file_sets_multirun_mode(name):
    """Hydra does not inherit `hydra.mode` through the defaults list."""
    assert yaml.safe_load((HOME / f"experiments/{name}.yaml").read_text())["hydra"]["mode"] == "MULTIRUN"


def test_rows_without_a_selected_row_are_rejected():
    with hydra.initialize_config_dir(str(HOME / "conf")):
        config = hydra.compose("attention", ["sweep.row=null"])
    with pytest.raises(UserError, match="row: plain,regression_none"):
        read_sweep(config)


def compose_job_settings(name, overrides, output_directory):
    with hydra.initialize_config_dir(str(HOME / "conf")):
        config = hydra.compose(name, overrides)
        return build_job_settings(
            config, read_sweep(config), name, overrides, JobLocation("", "", output_directory, "", 1)
        )


def test_main_model_has_equal_settings_in_all_detection_tables(tmp_path):
    overrides_by_sweep = {
        "placement": ["placement=block4"],
        "attention": ["sweep.row=regression_supervised"],
        "backbones": ["backbone=xception", "attention=regression"],
    }
    placement, attention, backbones = (
        get_relevant_settings(compose_job_settings(name, overrides, tmp_path))
        for name, overrides in overrides_by_sweep.items()
    )
    assert placement == attention == backbones
    assert placement["train"] == [240, None, 60, 1.2e-3]  # steps, epochs, val_every and lr


def test_table_budget_keeps_learning_rate_of_vgg16(tmp_path):
    assert compose_job_settings("backbones", ["backbone=vgg16"], tmp_path).train.lr == 5e-5


def test_command_line_overrides_budget_of_detection_table(tmp_path):
    settings = compose_job_settings("placement", ["budget=quick"], tmp_path)
    assert (settings.train.steps, settings.train.lr) == (160, 5e-4)
