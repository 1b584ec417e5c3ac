"""Options that several subcommands share, and the validation of `--out`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from forgery.errors import UserError

OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
DeviceOption = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
TrustOption = Annotated[list[str] | None, Option(metavar="MODULE", help="An external module that the run may import.")]


def validate_not_run_directory(out: Path) -> None:
    if (out / "run.json").exists() or (out / "sweep.json").exists():
        raise UserError(f"--out {out} is a run or sweep directory, whose report would be replaced. Choose another.")


def validate_output_paths(output_paths: list[Path], input_paths: list[Path], overwrite: bool) -> None:
    """Raise `UserError` if one of `output_paths` is among `input_paths`, or exists and `overwrite` is not set."""
    for output_path in filter(Path.exists, output_paths):
        if any(path.exists() and output_path.samefile(path) for path in input_paths):
            raise UserError(f"{output_path} is an input, and is never overwritten. Choose another --out.")
        if not overwrite:
            raise UserError(f"{output_path} exists. Choose another --out, or add --overwrite.")
