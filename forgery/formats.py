"""Versions of the stored file formats. Every release reads all earlier versions."""

from typing import Literal

from forgery.errors import UserError

FORMAT_VERSION = 4  # checkpoints and run directories
DATA_FORMAT_VERSION = 1  # prepared crops, the rendered sample and forged datasets
# "index" reproduces the crops of format versions 1 to 3: timestamps are ignored, and a damaged video is unreadable.
FrameSampling = Literal["time", "index"]
DETECTOR_TASKS = ("detector", "attribution")  # the values of `task` in the metrics.json of a run that scores faces


def validate_format_version(version: object, path: object, max_version: int = FORMAT_VERSION) -> None:
    if version not in range(1, max_version + 1):
        raise UserError(
            f"{path} has format version {version}; this release reads up to {max_version}. Upgrade forgery."
        )
