"""Assembly, validation and upload of the files of a published detector."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import huggingface_hub

from forgery.detection.checkpoint import DetectorMetadata, export_checkpoint, load_detector_checkpoint
from forgery.errors import UserError
from forgery.hub.repositories import REPOSITORY_PATTERN, WEIGHTS_FILE_NAME, translate_hub_errors
from forgery.media.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from forgery.publishing.model_card import build_model_card
from forgery.runs.directory import RunDirectory
from forgery.storage.files import write_text

CARD_FILE_NAME = "README.md"
# An absolute POSIX, home-relative, Windows or UNC path that is not part of a word or of a URL.
LOCAL_PATH_PATTERN = re.compile(r"(?<![\w/.:])(?:file:/|~?/[^\s/]|[A-Za-z]:[\\/]|\\\\)\S*|(?<=:)/[^\s/]\S*")


def preview_model_card(run: Path, repository: str, trust: Sequence[str]) -> str:
    """Return the card that `publish_detector` would upload, after the same validation of the files."""
    with TemporaryDirectory() as directory:
        return _write_files(run, repository, Path(directory), trust)


def publish_detector(run: Path, repository: str, is_public: bool, overwrite: bool, trust: Sequence[str]) -> str:
    """Upload the weights and the model card of `run` to `repository` in one commit, and return their `hf://` URI."""
    with TemporaryDirectory() as directory:
        _write_files(run, repository, Path(directory), trust)
        api = huggingface_hub.HfApi()
        with translate_hub_errors(f"publish to {repository}"):
            api.create_repo(repository, private=not is_public, exist_ok=True)
            _validate_destination(api.model_info(repository), is_public, overwrite)
            operations = [huggingface_hub.CommitOperationAdd(path.name, path) for path in Path(directory).iterdir()]
            commit = api.create_commit(repository, operations, commit_message="Publish a detector")
    return f"hf://{repository}@{commit.oid}"


def _write_files(run: Path, repository: str, output_directory: Path, trust: Sequence[str]) -> str:
    """Write the weights and the model card of `run` to `output_directory`, and return the card."""
    if not re.fullmatch(REPOSITORY_PATTERN, repository):
        raise UserError(f"Expected a repository as OWNER/NAME, got {repository}")
    export_checkpoint(run, output_directory / WEIGHTS_FILE_NAME, trust)
    metadata, _ = load_detector_checkpoint(output_directory / WEIGHTS_FILE_NAME, trust)
    run_directory = RunDirectory(run)
    card = build_model_card(repository, metadata, run_directory.read_metrics() if run_directory.is_finished else None)
    _validate_privacy(metadata, card)
    write_text(output_directory / CARD_FILE_NAME, card)
    return card


def _validate_privacy(metadata: DetectorMetadata, card: str) -> None:
    for placeholder in metadata.embedded_files:
        if Path(placeholder).suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
            raise UserError(f"Nothing was published: the model reads {Path(placeholder).name}, which may show a face.")
    for key, text in [*_iter_strings(metadata.to_stored_dict(), ""), ("the model card", card)]:
        if match := LOCAL_PATH_PATTERN.search(text):
            raise UserError(
                f"Nothing was published: {key} contains the local path {match[0]}. A model's config may name files, "
                "which are embedded, but no directory."
            )


def _iter_strings(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Yield each string in `value`, including its keys, with its dotted key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, element in value.items():
            yield from _iter_strings([name, element], f"{key}.{name}".removeprefix("."))
    elif isinstance(value, list | tuple):
        for element in value:
            yield from _iter_strings(element, key)


def _validate_destination(info: huggingface_hub.ModelInfo, is_public: bool, overwrite: bool) -> None:
    if not info.private and not is_public:
        raise UserError(f"Nothing was published: {info.id} is public. Add --public to publish there.")
    if info.private and is_public:
        raise UserError(f"Nothing was published: {info.id} is private. Make it public on the hub, or omit --public.")
    existing_names = {file.rfilename for file in info.siblings or []} & {WEIGHTS_FILE_NAME, CARD_FILE_NAME}
    if existing_names and not overwrite:
        raise UserError(f"{info.id} already has {min(existing_names)}. Choose another name, or add --overwrite.")
