import json

import pytest

from forgery.config.compose import to_settings
from forgery.runs.directory import RunDirectory
from forgery.sweeps.dashboard import find_swept_keys
from tests.helpers import compose_config


@pytest.mark.parametrize(
    ("axis_keys", "rows", "expected"),
    [
        (["seed", "train.lr"], [["train.lr=0.1"], ["train.lr=0.2"]], ["train.lr"]),
        (["backbone"], [["backbone=custom"], ["backbone=xception"]], ["backbone.name"]),
        (["method"], [["+method=spsl"], ["+method=srm"]], ["model.name"]),
    ],
)
def test_swept_keys_separate_rows_but_not_seeds(tmp_path, axis_keys, rows, expected):
    settings_by_run = {}
    for index, overrides in enumerate(rows):
        settings = to_settings(compose_config(*overrides))
        for seed in (0, 1):
            (directory := tmp_path / f"{index}-{seed}").mkdir()
            (directory / "row.json").write_text(json.dumps({"label": str(index), "variant": ""}))
            settings_by_run[RunDirectory(directory)] = settings.model_copy(update={"seed": seed})
    assert find_swept_keys(settings_by_run, axis_keys) == expected
