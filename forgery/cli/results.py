"""The subcommands that process finished runs: compare, report, upload and dashboard."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from forgery.cli.options import OverwriteOption, TrustOption, validate_not_run_directory, validate_output_paths

COMPARISON_FILES = ("comparison.json", "report.html", "table.csv", "table.md", "table.tex")
DirectoryArgument = Annotated[Path, Argument(help="A run directory or a sweep directory.")]
ProjectOption = Annotated[str | None, Option(help="The wandb project. Default: from each run's config.")]
EntityOption = Annotated[str | None, Option(help="The wandb entity. Default: from each run's config.")]


def compare_detectors(
    candidates: Annotated[
        list[Path], Argument(help="Runs, directories of runs, `pretrained`, predictions.jsonl files or CSV files.")
    ],
    out: Annotated[Path, Option(help="The output directory for report.html, the tables and comparison.json.")],
    allow_inverted: Annotated[bool, Option("--as-given", help="Accept external scores that appear inverted.")] = False,
    overwrite: OverwriteOption = False,
    trust: TrustOption = None,
) -> None:
    """Compare CANDIDATES on the faces that all of them scored, with a paired test for each pair."""
    validate_not_run_directory(out)
    validate_output_paths([out / name for name in COMPARISON_FILES], candidates, overwrite)
    from forgery.comparison.report import write_comparison

    print(*write_comparison(candidates, out, allow_inverted, trust or ()), f"Report: {out / 'report.html'}", sep="\n")


def regenerate_report(
    directory: DirectoryArgument,
    online: Annotated[bool, Option("--online", help="Also run `forgery dashboard` on a sweep.")] = False,
) -> None:
    """Regenerate the report of DIRECTORY. For a sweep, write its table as HTML, Markdown, CSV and LaTeX."""
    from forgery.sweeps.report import is_sweep_directory, write_report

    print(f"Report: {write_report(directory)}")
    if online and is_sweep_directory(directory):
        save_dashboard(directory)


def upload_results(
    directory: DirectoryArgument,
    project: ProjectOption = None,
    entity: EntityOption = None,
) -> None:
    """Upload the run in DIRECTORY, or a sweep's runs and dashboard, to wandb. Requires `wandb login`."""
    from forgery.sweeps.upload import upload_runs

    upload_runs(directory, project, entity)


def save_dashboard(
    sweep: Annotated[Path, Argument(help="A sweep directory whose runs are on wandb.")],
    project: ProjectOption = None,
    entity: EntityOption = None,
) -> None:
    """Save a wandb workspace for SWEEP, with its table, curves and images. Requires `wandb login`."""
    from forgery.sweeps.dashboard import SweepDashboard

    SweepDashboard(sweep, project, entity).publish()
