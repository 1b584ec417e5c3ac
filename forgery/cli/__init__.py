"""The `forgery` command. Each subcommand imports its implementation lazily, so that `--help` does not import torch."""

from collections.abc import Callable

import typer

from forgery.cli import detection, generation, results
from forgery.console import log_to_console
from forgery.environment import set_library_environment
from forgery.errors import exit_on_user_error

COMMANDS: dict[str, Callable[..., None]] = {
    "predict": detection.predict_files,
    "calibrate": detection.calibrate_detector,
    "adapt": detection.adapt_detector,
    "serve": detection.serve_detector,
    "swap": generation.swap_face,
    "reenact": generation.reenact_face,
    "edit": generation.edit_face,
    "forge": generation.generate_dataset,
    "export": detection.export_detector,
    "publish": detection.publish_to_hub,
    "compare": results.compare_detectors,
    "report": results.regenerate_report,
    "upload": results.upload_results,
    "dashboard": results.save_dashboard,
}

app = typer.Typer(
    help="Face-forgery research. To train a model, use `python -m forgery.run`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    with exit_on_user_error(), set_library_environment(), log_to_console():
        app(prog_name="forgery")
