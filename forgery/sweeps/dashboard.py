"""`forgery dashboard`: a sweep's summary run and saved workspace on wandb."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from forgery.components import ComponentConfig
from forgery.config.settings import Settings, parse_settings
from forgery.engine.loggers import get_used_config
from forgery.errors import UserError
from forgery.reports import dashboard
from forgery.reports.captions import read_axis_keys
from forgery.runs.directory import RunDirectory
from forgery.storage.files import compute_stable_hash, write_text
from forgery.sweeps.report import is_sweep_directory, list_finished_runs, read_job_description, write_sweep_files
from forgery.sweeps.runner import read_sweep_id

logger = logging.getLogger(__name__)


class SweepDashboard:
    def __init__(self, directory: Path, project: str | None = None, entity: str | None = None) -> None:
        """Read the finished jobs in `directory` that logged to wandb. `project` and `entity` default to theirs."""
        if not is_sweep_directory(directory):
            raise UserError(f"{directory} is not a sweep directory: it has no sweep.json")
        self.directory = directory
        all_settings = {run: parse_settings(run.read_config()) for run in list_finished_runs(directory)}
        self.settings_by_run = {run: settings for run, settings in all_settings.items() if settings.wandb_config}
        if not self.settings_by_run:
            raise UserError(f"{directory} contains no finished run that was logged with logger=wandb")
        latest_settings = self.settings_by_run[max(self.settings_by_run, key=lambda run: run.finished_at)]
        config: ComponentConfig = latest_settings.wandb_config or {}
        self.group = latest_settings.sweep.name if latest_settings.sweep else directory.name
        self.project, self.entity = project or config.get("project"), entity or config.get("entity")

    def publish(self) -> None:
        """Upload the summary run, save the workspace, and log its address."""
        with dashboard.translate_wandb_errors(), TemporaryDirectory() as temporary_directory:
            self.log_summary("online", Path(temporary_directory))
        self.save_workspace()

    def log_summary(self, mode: str, output_directory: Path) -> None:
        """Write the sweep's report, and log its table as a run whose files go to `output_directory`.

        That run has the sweep's ID, so logging it again updates it.
        """
        table, curves = write_sweep_files(self.directory)
        run_id = f"summary-{read_sweep_id(self.directory) or next(iter(self.settings_by_run)).info.id}"
        options = {"id": run_id, "project": self.project, "entity": self.entity, "group": self.group}
        with dashboard.open_run(output_directory, mode=mode, name="summary", job_type="summary", **options) as run:
            dashboard.log_sweep(run, table, curves)

    def save_workspace(self) -> None:
        """Save the workspace, and log its address. An earlier one is updated, and keeps the user's own sections."""
        import wandb
        from wandb_workspaces import workspaces

        from forgery.reports.workspace import build_sections

        has_images = any((settings.wandb_config or {}).get("images") for settings in self.settings_by_run.values())
        sections = build_sections([run.read_metrics() for run in self.settings_by_run], has_images)
        with (
            dashboard.translate_wandb_errors(),
            TemporaryDirectory() as temporary_directory,
            dashboard.redirect_wandb_storage(Path(temporary_directory)),
        ):
            entity = self.entity or wandb.Api().default_entity
            if not (entity and self.project):
                raise UserError(f"A workspace needs --entity and --project, got {entity} and {self.project}")
            url_path = self.directory / "wandb" / f"workspace-{compute_stable_hash(f'{entity}/{self.project}'):016x}"
            name = re.sub(r"[^\w.,:-]", " ", self.group)  # a workspace's name cannot contain symbols
            workspace = _load_workspace(url_path, entity, self.project, name) or workspaces.Workspace(
                entity=entity, project=self.project, name=name
            )
            names = {section.name for section in sections}
            workspace.sections = [*sections, *(section for section in workspace.sections if section.name not in names)]
            workspace.settings.x_axis = dashboard.STEP_KEY
            workspace.settings.max_runs = len(self.settings_by_run) + 1
            workspace.runset_settings.filters = f"Metric('Group') == {self.group!r}"
            swept_keys = find_swept_keys(self.settings_by_run, _read_axis_keys(self.directory))
            workspace.runset_settings.groupby = list(map(workspaces.Config, swept_keys))
            url = workspace.save().url
        write_text(url_path, url)
        logger.info("Dashboard: %s", url)


def _load_workspace(url_path: Path, entity: str, project: str, name: str) -> Any:
    """Return the workspace whose address is in `url_path`, or None if it was deleted, renamed or never saved."""
    from wandb_workspaces.workspaces import Workspace

    with suppress(FileNotFoundError, ValueError):
        workspace = Workspace.from_url(url_path.read_text(encoding="utf-8"))
        return workspace if (workspace.entity, workspace.project, workspace.name) == (entity, project, name) else None
    return None


def _read_axis_keys(directory: Path) -> list[str]:
    """Return the keys that the sweep's config varies, then those that its command line sets."""
    path = directory / "multirun.yaml"
    parameters = yaml.safe_load(path.read_bytes())["hydra"]["sweeper"].get("params") if path.is_file() else None
    return [key.lstrip("+") for key in parameters or {}] + read_axis_keys(directory)


def find_swept_keys(settings_by_run: dict[RunDirectory, Settings], axis_keys: Sequence[str]) -> list[str]:
    """Return keys of the logged config whose values tell the table's rows apart, and are equal for a row's seeds.

    An axis may be a config group that changes many keys, or that has no key of its own, such as `method`.
    """
    configs_by_row: dict[tuple[str, str], list[dict[str, str]]] = {}
    for run, settings in settings_by_run.items():
        job = read_job_description(run.path)
        configs_by_row.setdefault((job["label"], job["variant"]), []).append(dict(_flatten(get_used_config(settings))))
    rows = list(configs_by_row.values())
    all_keys = dict.fromkeys(key for configs in rows for config in configs for key in config)
    preferred_keys = [key for axis in axis_keys for key in (axis, f"{axis}.name")]
    name_keys = [key for key in all_keys if key.endswith(".name") and key.count(".") == 1]

    def count_groups(keys: list[str]) -> int:
        return len({tuple(configs[0].get(key) for key in keys) for configs in rows})

    swept_keys: list[str] = []
    for key in [*preferred_keys, *name_keys, "sweep.row", *all_keys]:
        is_shared_by_seeds = all(config.get(key) == configs[0].get(key) for configs in rows for config in configs)
        if is_shared_by_seeds and count_groups([*swept_keys, key]) > count_groups(swept_keys):
            swept_keys.append(key)
    return swept_keys or ["sweep.row"]


def _flatten(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in section.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", repr(value)
