"""The git commit of the user's code."""

import subprocess


def read_git_commit() -> str | None:
    """Return the working directory's commit, with `-dirty` if tracked files differ, or None outside a repository."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
