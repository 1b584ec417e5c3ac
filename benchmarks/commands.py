"""Subprocess calls to the forgery package of this checkout."""

import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parent.parent


def run_python(*arguments: object, exit_codes: tuple[int, ...] = (0,)) -> str:
    """Run Python with `arguments`, and return its standard output."""
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=REPOSITORY_ROOT, capture_output=True, text=True
    )
    assert process.returncode in exit_codes, process.stderr
    return process.stdout


def run_predict(*arguments: object) -> None:
    """Run `forgery predict`, accepting exit code 1, which means that a file has no face."""
    with tempfile.TemporaryDirectory() as output_directory:
        run_python("-m", "forgery", "predict", *arguments, "--out", output_directory, exit_codes=(0, 1))
        assert Path(output_directory, "report.html").exists()
