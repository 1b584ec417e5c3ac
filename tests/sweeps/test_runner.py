import json
import os
import re
import shutil
import signal
import subprocess
import time

import hydra
import pandas as pd
import psutil
import pytest
from wandb_workspaces.workspaces._contract import write_errors

from forgery import HOME
from forgery.errors import UserError
from forgery.sweeps.runner import export_slurm_sweep_id
from tests.helpers import (
    TINY_DETECTOR,
    build_hydra_command,
    read_metrics,
    run_cli,
    run_hydra_cli,
    run_training,
)
from tests.synthetic_media import create_texture, save_image


def run_sweep(directory, *overrides):
    return run_hydra_cli("--config-name", "placement", f"hydra.sweep.dir='{directory}'", *TINY_DETECTOR, *overrides)


@pytest.fixture(scope="module")
def failed_sweep(tmp_path_factory):
    """Run a two-rank sweep whose first job names a missing submodule, which only the job's subprocess detects."""
    directory = tmp_path_factory.mktemp("sweep") / "a b,c"
    invalid_override = "backbone.points.early=nowhere"
    result = run_sweep(
        directory, "placement=early,middle", invalid_override, "strategy=ddp", "strategy.accelerator=cpu"
    )
    assert run_cli("report", directory) == 0
    return directory, result


def test_failed_job_is_recorded(failed_sweep):
    directory, result = failed_sweep
    assert result.returncode != 0
    assert "has no submodule nowhere" in (directory / "early/failure.txt").read_text()
    assert pd.read_csv(directory / "table.csv").set_index("row").setting["early"] == "failed"


def test_other_jobs_finish_after_failure(failed_sweep):
    directory, result = failed_sweep
    table = pd.read_csv(directory / "table.csv").set_index("row")
    assert table.AUC["middle"] == pytest.approx(read_metrics(directory / "middle")["test"]["auc"])
    assert result.stdout.count("Report:") == 1


def wait_until(condition, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def submitit_sweep(tmp_path_factory):
    """Run a sweep on submitit's local executor, whose job receives the preemption signal once."""
    directory = tmp_path_factory.mktemp("submitit")
    overrides = *TINY_DETECTOR, "placement=middle", "hydra/launcher=submitit_local", f"hydra.sweep.dir={directory}"
    with subprocess.Popen(build_hydra_command("--config-name", "placement", *overrides)) as process:
        wait_until(lambda: (directory / "middle/split.parquet").exists() or process.poll() is not None)
        [task] = [child for child in psutil.Process(process.pid).children(True) if is_submitit_task(child)]
        task.send_signal(signal.SIGUSR2)
    assert process.returncode == 0
    return directory


def is_submitit_task(process):
    return "submitit.core._submit" in process.cmdline()


def test_preempted_submitit_job_is_requeued_once_and_finishes(submitit_sweep):
    [log_path] = submitit_sweep.glob(".submitit/*/*_log.out")
    assert log_path.read_text().count("Requeued job") == 1
    assert (submitit_sweep / "middle/metrics.json").exists() and not (submitit_sweep / "middle/failure.txt").exists()


def compose_hydra_config(*overrides):
    with hydra.initialize_config_dir(str(HOME / "conf")):
        return hydra.compose("config", list(overrides), return_hydra_config=True).hydra


def test_submitit_requeues_at_time_limit_by_default():
    assert compose_hydra_config("hydra/launcher=submitit_slurm").launcher.max_num_timeout > 0


def test_default_sweep_directory_depends_on_slurm_job_and_arguments(monkeypatch):
    monkeypatch.setenv("FORGERY_SWEEP_ID", "")  # so that the variable is removed after the test
    directories = []
    for job_id, argument in [("7", "seed=0,1"), ("7", "seed=0,1"), ("8", "seed=0,1"), ("7", "seed=2,3")]:
        monkeypatch.setenv("SLURM_JOB_ID", job_id)
        export_slurm_sweep_id([argument])
        directories.append(compose_hydra_config().sweep.dir)
    assert directories[0] == directories[1] and len(set(directories)) == 3


@pytest.fixture
def finished_sweep(submitit_sweep, tmp_path):
    return shutil.copytree(submitit_sweep, tmp_path / submitit_sweep.name)


def test_rerun_skips_finished_job(finished_sweep):
    metrics_path = finished_sweep / "middle/metrics.json"
    modification_time = metrics_path.stat().st_mtime_ns
    assert "already finished" in run_sweep(finished_sweep, "placement=middle").stdout
    assert metrics_path.stat().st_mtime_ns == modification_time


def test_rerun_resumes_unfinished_job(finished_sweep):
    expected = read_metrics(finished_sweep / "middle")["test"]
    (finished_sweep / "middle/metrics.json").unlink()
    assert "from step 4" in run_sweep(finished_sweep, "placement=middle").stdout
    assert read_metrics(finished_sweep / "middle")["test"] == expected


def test_changed_config_archives_previous_run(finished_sweep):
    expected = read_metrics(finished_sweep / "middle")["test"]
    assert run_sweep(finished_sweep, "placement=middle", "train.steps=2").returncode == 0
    assert "2 steps" in read_metrics(finished_sweep / "middle")["about"]["budget"]
    [archived_run] = finished_sweep.glob(".superseded/*/middle")
    assert read_metrics(archived_run)["test"] == expected


def test_job_without_required_dataset_is_skipped(tmp_path):
    result = run_hydra_cli("--config-name", "generalisation", "sweep.row=forged", f"hydra.sweep.dir={tmp_path}")
    assert result.returncode == 0 and "it requires more.forged" in result.stdout


def test_rerun_is_triggered_only_by_changed_fingerprints(tmp_path):
    for index in range(12):
        save_image(tmp_path / f"data/{('real', 'fake')[index % 2]}/{index}.png", create_texture(index))
    job_directory = tmp_path / "out/middle"

    def rerun_sweep(*overrides):
        data = ["data=folder", f"data.root={tmp_path}/data", "landmarks=none", *TINY_DETECTOR[1:]]
        return run_hydra_cli(
            "--config-name", "placement", f"hydra.sweep.dir={tmp_path}/out", "placement=middle", *data, *overrides
        )

    assert rerun_sweep().returncode == 0
    (tmp_path / "data/real/0.png").touch()
    unused_overrides = "generator.width=8", "self_blend.parts=1", "backbone.points.late=fc"
    assert "already finished" in rerun_sweep(*unused_overrides).stdout
    run_info = json.loads((job_directory / "run.json").read_text())
    (job_directory / "run.json").write_text(json.dumps(run_info | {"code": "earlier"}))
    result = rerun_sweep()
    assert result.returncode == 2 and "changed_code=keep" in result.stderr
    assert not (job_directory / "failure.txt").exists()
    assert "already finished" in rerun_sweep("changed_code=keep").stdout
    save_image(tmp_path / "data/real/0.png", create_texture(50))
    assert "data has changed" in rerun_sweep().stdout and (job_directory / "metrics.json").exists()


@pytest.fixture(scope="module")
def parallel_sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parallel")
    result = run_sweep(directory, "placement=early,late", "jobs=2", "logger=wandb")
    assert result.returncode == 0, result.stdout
    return directory, result.stdout


def test_jobs_run_in_parallel(parallel_sweep):
    _, stdout = parallel_sweep
    assert stdout.index("late: started") < stdout.index("early | step")


def test_shared_dataset_note_is_printed_once(parallel_sweep):
    _, stdout = parallel_sweep
    assert stdout.count("no evidence about real forgeries") == 1


@pytest.fixture
def wandb_sweep(parallel_sweep, wandb_server, tmp_path):
    """Return a copy of the offline sweep, which has not been uploaded."""
    return shutil.copytree(parallel_sweep[0], tmp_path / parallel_sweep[0].name, symlinks=True)


def read_workspace_spec(wandb_server):
    [view] = wandb_server.views.values()
    return json.loads(view["spec"])


def test_sweep_summary_has_table_and_curves(wandb_sweep, wandb_server):
    assert run_cli("dashboard", wandb_sweep) == 0
    table = json.loads(wandb_server.files["artifact/table.table.json"])
    rows = pd.DataFrame(table["data"], columns=table["columns"]).set_index("row")
    assert rows.AUC["late"] == read_metrics(wandb_sweep / "late")["test"]["auc"] and rows.seeds["late"] == 1
    assert {"table", "roc/sample_table"} <= {key for row in wandb_server.history for key in row}


def test_upload_saves_valid_workspace_of_logged_keys(wandb_sweep, wandb_server, capsys):
    assert run_cli("upload", wandb_sweep) == 0
    spec = read_workspace_spec(wandb_server)
    assert not write_errors(spec)
    assert f"Dashboard: {wandb_server.url}/me/forgery?nw=" in capsys.readouterr().out
    sections = spec["section"]["panelBankConfig"]["sections"]
    expected_names = ["Results", "Validation", "Training", "ROC by dataset", "Maps", "Throughput"]
    assert [section["name"] for section in sections if section["panels"]] == expected_names
    configs = [panel["config"] for section in sections for panel in section["panels"]]
    curves = [config for config in configs if "xAxis" in config]
    shown_keys = {key for config in curves for key in config["metrics"]}
    shown_keys |= {key for config in configs for key in config.get("mediaKeys", [])}
    shown_keys |= set(re.findall(r'"(?:val|value)": "(table|examples|failures|roc/\w+)"', json.dumps(configs)))
    assert {"val/auc", "val/faces", "table", "examples", "roc/sample_table"} <= shown_keys
    assert shown_keys <= {key for row in wandb_server.history for key in row}
    assert {config["groupArea"] for config in curves} == {"stddev"}
    [run_set] = spec["section"]["runSets"]
    assert [key["name"] for key in run_set["grouping"]] == ["placement.value.name"]
    assert json.dumps(next(iter(wandb_server.runs.values()))["groupName"]) in json.dumps(run_set["filters"])


def test_second_dashboard_updates_workspace_and_keeps_user_section(wandb_sweep, wandb_server):
    assert run_cli("dashboard", wandb_sweep) == 0
    [view] = wandb_server.views.values()
    view["spec"] = view["spec"].replace('"name":"Training"', '"name":"Mine"')
    assert run_cli("dashboard", wandb_sweep) == 0
    sections = read_workspace_spec(wandb_server)["section"]["panelBankConfig"]["sections"]
    names = [section["name"] for section in sections]
    assert {"Training", "Mine"} <= set(names) and len(names) == len(set(names))


def test_rejected_workspace_exits_non_zero(wandb_sweep, wandb_server):
    wandb_server.rejected_operation = "UpsertView2"
    assert run_cli("dashboard", wandb_sweep) == 2


def test_online_sweep_saves_workspace(wandb_sweep, wandb_server):
    result = run_sweep(wandb_sweep, "placement=early,late", "logger=wandb_online")
    assert "Dashboard: " in result.stdout and read_workspace_spec(wandb_server), result.stderr


def test_repeated_sweep_upload_reuses_run_ids(wandb_sweep, wandb_server):
    assert [run_cli("upload", wandb_sweep) for _ in range(2)] == [0, 0]
    names = [run.get("displayName") for run in wandb_server.runs.values()]
    assert names == ["early seed=0", "late seed=0", "summary"]
    assert len({run["groupName"] for run in wandb_server.runs.values()}) == 1


@pytest.fixture(scope="module")
def seed_sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("seeds") / "mine"
    run_hydra_cli("-m", *TINY_DETECTOR, "seed=1", f"hydra.sweep.dir={directory}")
    return directory


def test_seed_sweep_is_labelled_with_directory_name(seed_sweep):
    assert run_cli("report", seed_sweep) == 0
    assert "| mine |" in (seed_sweep / "table.md").read_text()


def test_single_run_in_sweep_directory_is_rejected(seed_sweep):
    with pytest.raises(UserError, match="contains a sweep"):
        run_training(seed_sweep, *TINY_DETECTOR)


PROBE_SCRIPT = """<script>addEventListener("load", () => { document.title = JSON.stringify({
    image_widths: [...document.images].map(image => image.naturalWidth),
    overflow: document.documentElement.scrollWidth > innerWidth,
    text: document.body.innerText.length }) })</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_reports_render_in_chromium(tmp_path, detector_run, generators, failed_sweep):
    for index, directory in enumerate([detector_run, generators / "vfrn", failed_sweep[0]]):
        page = (directory / "report.html").read_text()
        assert not re.search(r'(src|href)="(?!data:)', page)
        # Remove the Content-Security-Policy, which would block `PROBE_SCRIPT`.
        (tmp_path / "page.html").write_text(re.sub("<meta http-equiv.*>", "", page) + PROBE_SCRIPT)
        flags = [
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-first-run",
        ]
        flags += [
            f"--user-data-dir={tmp_path}/profile{index}",
            "--window-size=1200,900",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        result = subprocess.run(
            ["chromium", *flags, "--dump-dom", f"file://{tmp_path}/page.html"],
            capture_output=True,
            text=True,
            timeout=90,
        )
        measurements = json.loads(re.search("<title>(.*)</title>", result.stdout)[1])
        assert len(measurements["image_widths"]) == page.count("<img") > 0 and min(measurements["image_widths"]) > 0
        assert not measurements["overflow"] and measurements["text"] > 300
