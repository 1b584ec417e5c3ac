"""An incremental writer for predictions.jsonl, so that an interrupted job can resume without losing records."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from forgery.errors import UnreadableError, UserError
from forgery.media.files import to_utf8_text
from forgery.reports import PredictionRecord
from forgery.storage.files import compute_sha256, lock_directory, write_json, write_text


class PredictionWriter:
    def __init__(self, output_directory: Path, overwrite: bool) -> None:
        """Raise `UserError` if `output_directory` holds finished results and `overwrite` is not set."""
        self.output_directory = output_directory
        self.overwrite = overwrite
        self.records_path = output_directory / "predictions.jsonl"
        self.marker_path = output_directory / ".unfinished.json"  # holds the job config until the report is written
        if output_directory.is_file():
            raise UserError(f"--out must be a directory, but {output_directory} is a file.")
        self._validate_no_finished_results()

    @contextmanager
    def open_job(self, job_config: dict[str, Any], input_paths: Sequence[Path]) -> Iterator[set[Path]]:
        """Yield the `input_paths` that an interrupted job with the same `job_config` has already scored."""
        paths_by_text = {to_utf8_text(path): path for path in input_paths}
        with lock_directory(self.output_directory):
            self._validate_no_finished_results()  # another process may have finished while the model was loading
            old_records = list(self.read_records())
            is_resuming = self.marker_path.exists() and not self.overwrite
            if is_resuming:
                self._validate_same_job(job_config, paths_by_text, old_records)
            reusable = {
                record["path"]: record
                for record in old_records
                if is_resuming and _is_up_to_date(record, paths_by_text.get(record["path"]))
            }
            self._remove_overlays([record for record in old_records if record["path"] not in reusable])
            # Until the old records are removed, the marker must not attribute them to this job.
            write_json(self.marker_path, job_config if is_resuming else {})
            write_text(self.records_path, "".join(json.dumps(record) + "\n" for record in reusable.values()))
            write_json(self.marker_path, job_config)
            yield {paths_by_text[text] for text in reusable}
            self.marker_path.unlink()

    def append_record(self, record: PredictionRecord) -> None:
        with self.records_path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def read_records(self) -> Iterator[PredictionRecord]:
        """Yield the stored records, skipping a last line that an interruption truncated."""
        if self.records_path.exists():
            with self.records_path.open(encoding="utf-8") as file:
                yield from (json.loads(line) for line in file if line.endswith("\n"))

    def _validate_no_finished_results(self) -> None:
        for path in (self.records_path, self.output_directory / "report.html"):
            if path.exists() and not self.overwrite and not self.marker_path.exists():
                raise UserError(f"{path} exists. Choose another --out, or add --overwrite.")

    def _validate_same_job(
        self, job_config: dict[str, Any], input_paths: Collection[str], old_records: list[PredictionRecord]
    ) -> None:
        prefix = f"--out {self.output_directory} holds unfinished predictions"
        if (old_config := json.loads(self.marker_path.read_bytes())) != job_config:
            raise UserError(
                f"{prefix} of another model or options: expected {old_config}, got {job_config}. Add --overwrite."
            )
        old_paths = (to_utf8_text(record["path"]) for record in old_records)  # release 0.3 did not escape them
        if extra_paths := [path for path in old_paths if path not in input_paths]:
            raise UserError(f"{prefix} of other files, such as {extra_paths[0]}. Add --overwrite.")

    def _remove_overlays(self, records: list[PredictionRecord]) -> None:
        names = (record.get(key) for record in records for key in ("overlay", "overlay_video", "timeline"))
        for name in filter(None, names):
            (self.output_directory / "overlays" / Path(name).name).unlink(missing_ok=True)


def _is_up_to_date(record: PredictionRecord, path: Path | None) -> bool:
    try:
        return bool(path and record["status"] != "unreadable" and record.get("sha256") == compute_sha256(path))
    except (UnreadableError, OSError):
        return False
