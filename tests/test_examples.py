"""The external components in examples/ and docs/extending.md."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import forgery
from forgery import HOME
from forgery.config import compose
from forgery.config.compose import to_settings
from forgery.data.readers import sample
from forgery.engine.detector import build_initial_network
from forgery.errors import UserError
from tests.helpers import SMALL_JOB, read_metrics, run_hydra_cli, run_training
from tests.synthetic_media import create_texture, save_image

EXAMPLE_DIRECTORY = HOME / "examples/my_method"


def run_installed_cli(*arguments):
    """Run the CLI like the installed `forgery` script, without the working directory on `sys.path`."""
    arguments = [sys.executable, "-P", "-m", "forgery", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(HOME)}
    return subprocess.run(arguments, capture_output=True, text=True, cwd=EXAMPLE_DIRECTORY, env=environment)


@pytest.fixture(scope="module")
def example_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("example")
    overrides = ["--config-dir", "conf", "+experiment=my_method", *SMALL_JOB, "backbone.weights=random"]
    result = run_hydra_cli(
        *overrides, f"hydra.run.dir={directory}", cwd=EXAMPLE_DIRECTORY, env=os.environ | {"PYTHONPATH": str(HOME)}
    )
    assert result.returncode == 0, result.stderr
    return directory


@pytest.fixture
def importable_example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE_DIRECTORY)
    yield
    sys.modules.pop("my_method", None)


def test_example_trains_with_all_external_components(example_run):
    metrics = read_metrics(example_run)
    assert {"train/compactness", "train/map", "val/weight_norm"} <= {
        key for entry in metrics["history"] for key in entry
    }
    assert metrics["about"]["model"] == "compact_reals, resnet18, bottleneck map at middle"
    assert "pseudo-fakes (patches, blends)" in metrics["about"]["trained on"]


@pytest.fixture
def unfinished_run(example_run, tmp_path):
    return shutil.copytree(example_run, tmp_path / "unfinished", ignore=shutil.ignore_patterns("metrics.json"))


def test_untrusted_module_is_not_imported(example_run, unfinished_run, importable_example, tmp_path):
    for load_run in [
        lambda: forgery.load_detector(example_run),
        lambda: run_training(tmp_path / "test", *SMALL_JOB, "stage=test", f"checkpoint={example_run}"),
        lambda: run_training(tmp_path / "tuned", *SMALL_JOB, f"init_from={example_run}"),
        lambda: run_training(unfinished_run, f"resume={unfinished_run}"),
    ]:
        with pytest.raises(UserError, match=r"--trust my_method.*trust=\[my_method\]"):
            load_run()
    assert "my_method" not in sys.modules


def test_trusted_checkpoint_reproduces_test_metrics(example_run, importable_example, tmp_path):
    metrics = run_training(tmp_path, *SMALL_JOB, "stage=test", f"checkpoint={example_run}", "trust=[my_method]")
    assert metrics["test"] == read_metrics(example_run)["test"]


def test_trusted_run_resumes(example_run, unfinished_run, importable_example):
    metrics = run_training(unfinished_run, f"resume={unfinished_run}", "trust=[my_method]")
    assert metrics["test"] == read_metrics(example_run)["test"]


def test_exported_example_matches_checkpoint(example_run, importable_example, square_faces, tmp_path):
    result = run_installed_cli("export", example_run, "--out", tmp_path / "a.onnx", "--trust", "my_method")
    assert result.returncode == 0, result.stderr
    image_path = sample.read(people=12).items.path[0]
    expected, exported = (
        forgery.load_detector(model_path, trust="my_method")(image_path)
        for model_path in (example_run, tmp_path / "a.onnx")
    )
    assert expected.status == "ok" and exported.score == pytest.approx(expected.score, abs=1e-4)


def test_example_satisfies_model_contract(importable_example):
    overrides = ["+experiment=my_method", "backbone.weights=random", "crop.size=64"]
    settings = to_settings(compose.compose_config(overrides, EXAMPLE_DIRECTORY / "conf"))
    forgery.check_model(lambda: build_initial_network(settings)[0], 64)


def test_documented_reader_and_backbone_train(tmp_path, monkeypatch):
    """Write each code block of docs/extending.md that starts with a file name to that file, and train with them."""
    blocks = re.findall(r"```\w+\n(.*?)```", (HOME / "docs/extending.md").read_text(), re.DOTALL)
    for block in blocks:
        if match := re.search(r"^# (my_\S+\.(?:py|yaml))", block, re.MULTILINE):
            (tmp_path / match[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / match[1]).write_text(block)
    for index in range(24):
        save_image(tmp_path / f"faces/p{index // 2:03}_{('real', 'fake')[index % 2]}.jpg", create_texture(index))
    monkeypatch.chdir(tmp_path)
    overrides = ["+experiment=mine", "backbone.weights=random", "data=mine", "data.root=faces", "landmarks=none"]
    metrics = run_training(tmp_path / "run", *SMALL_JOB[1:], *overrides, config_dir="my_conf")
    assert metrics["about"]["model"] == "convnext, regression map at late" and "mine" in metrics["test"]["by_dataset"]
