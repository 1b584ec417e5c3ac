"""The `python -m forgery.run` entry point."""

import os
import resource
import subprocess
import sys
import tomllib

import pytest
import yaml

import forgery
from forgery import HOME
from forgery.data.readers import sample
from forgery.storage.files import lock_directory
from tests.helpers import TINY_DETECTOR, build_hydra_command, read_metrics, run_cli, run_hydra_cli, run_training
from tests.synthetic_media import create_texture, save_image


@pytest.mark.parametrize(
    ("override", "message"), [("backbone=resnet19", "resnet18"), ("train.stepz=3", "val_every"), ("seed=x", "integer")]
)
def test_invalid_override_exits_without_traceback(tmp_path, override, message):
    result = run_hydra_cli(override, f"hydra.run.dir={tmp_path}/run")
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_console_script_completes_group_options():
    target = tomllib.loads((HOME / "pyproject.toml").read_text())["project"]["scripts"]["forgery-run"]
    code = f"import pkgutil; pkgutil.resolve_name('{target}')()"
    environment = os.environ | {"COMP_LINE": "forgery-run seed=1 debug=o"}
    output = subprocess.check_output([sys.executable, "-c", code, "-sc", "query=bash"], env=environment, text=True)
    assert output.split() == ["debug=overfit"]


def test_entry_points_do_not_import_torch():
    code = "import sys, forgery.run, forgery.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_cfg_option_prints_resolved_config():
    result = run_hydra_cli("seed=3", "--cfg", "job", "train.steps=7", "--resolve")
    config = yaml.safe_load(result.stdout)
    assert (config["seed"], config["train"]["steps"], config["optimizer"]["betas"]) == (3, 7, [0.9, 0.999])


def test_run_resumes_after_full_disk_error(tmp_path):
    def limit_file_size():  # best.ckpt fits, but last.ckpt, which includes the optimiser state, does not
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000,) * 2)

    sample.read(people=12)
    result = run_hydra_cli(*TINY_DETECTOR, f"hydra.run.dir={tmp_path}", preexec_fn=limit_file_size)
    assert result.returncode == 2 and "last.ckpt could not be written" in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["best.ckpt"]
    assert run_training(tmp_path, f"resume={tmp_path}")["history"][-1]["step"] == 4


def test_sigterm_exits_with_status_143(tmp_path):
    arguments = build_hydra_command(*TINY_DETECTOR, "train.steps=100000", f"hydra.run.dir={tmp_path}")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("step"))
        process.terminate()
        assert process.wait(60) == 143


def test_concurrent_runs_prepare_shared_cache_once(tmp_path):
    for index in range(40):
        save_image(tmp_path / f"data/{('real', 'fake')[index % 2]}/{index}.png", create_texture(index))
    overrides = ["stage=prepare", "data=folder", f"data.root={tmp_path}/data", "landmarks=none"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [
        subprocess.Popen(build_hydra_command(*overrides, f"hydra.run.dir={tmp_path}/{name}"), **options)
        for name in "ab"
    ]
    outputs = [process.communicate(timeout=200)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert sum("Cropping faces" in output for output in outputs) == 1
    assert len({output[output.index("dataset") :] for output in outputs}) == 1


def test_error_in_external_code_shows_traceback(tmp_path):
    (tmp_path / "faulty.py").write_text("def head(channels, grid):\n    open('absent.txt')\n")
    environment = os.environ | {"PYTHONPATH": str(HOME)}
    result = run_hydra_cli(
        *TINY_DETECTOR, "attention._target_=faulty.head", "hydra.run.dir=run", cwd=tmp_path, env=environment
    )
    assert result.returncode == 1 and 'faulty.py", line 2, in head' in result.stderr


def test_user_hydra_callback_runs_without_warning(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from hydra.experimental.callback import Callback\n"
        "class Mine(Callback):\n"
        "    def on_run_start(self, config, **kwargs): print('callback ran')\n"
    )
    environment = os.environ | {"PYTHONPATH": str(HOME)}
    result = run_hydra_cli("+hydra.callbacks.mine._target_=mine.Mine", "seed=x", cwd=tmp_path, env=environment)
    assert "callback ran" in result.stdout and result.stderr.startswith("error: seed=x")


def test_sweep_does_not_write_to_locked_directory(tmp_path):
    with lock_directory(tmp_path, ".sweep.lock"):
        result = run_hydra_cli(
            "--config-name", "placement", f"hydra.sweep.dir={tmp_path}", *TINY_DETECTOR, "placement=middle"
        )
        assert [path.name for path in tmp_path.iterdir()] == [".sweep.lock"]
    assert result.returncode == 2 and "Another process is working" in result.stderr


def run_search(directory, trial_count):
    overrides = "hydra/sweeper=optuna", f"hydra.sweeper.n_trials={trial_count}", "train.lr=interval(1e-4,1e-2)"
    result = run_hydra_cli("-m", *overrides, *TINY_DETECTOR, f"hydra.sweep.dir={directory}")
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_continued_optuna_search_selects_best_validation_auc(tmp_path):
    run_search(tmp_path, 1)
    assert "trial-0: already finished" in run_search(tmp_path, 2)
    aucs = [read_metrics(tmp_path / f"trial-{index}")["val"]["auc"] for index in range(2)]
    assert yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"] == pytest.approx(
        1 - max(aucs)
    )
    assert run_cli("report", tmp_path) == 0 and forgery.Run(tmp_path / "trial-0").objective == aucs[0]
    assert (
        f"trial {aucs.index(max(aucs))}: train.lr="
        in (tmp_path / "report.html").read_text().split("is the best on")[0][-60:]
    )
