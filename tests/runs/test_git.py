import subprocess

from forgery.runs.directory import RunDirectory
from forgery.runs.git import read_git_commit


def run_git(*arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_run_records_commit_and_uncommitted_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("committed")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"], ["tag", "-a", "v1", "-m", "v1"]):
        run_git(*arguments)
    assert read_git_commit() == run_git("rev-parse", "HEAD")
    (tmp_path / "mine.py").write_text("modified")
    RunDirectory(tmp_path / "run").initialise_run({})
    assert RunDirectory(tmp_path / "run").info.git_commit == f"{run_git('rev-parse', 'HEAD')}-dirty"


def test_commit_is_none_outside_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert read_git_commit() is None
