"""Every `_target_` that a release has stored must stay importable.

released_targets.txt lists those in conf/ of 0.1.0 to 0.3.0, except Hydra's own section, which runs do not store.
Add each release's new targets to it, and never remove one.
"""

import re
from pathlib import Path

import pytest
import torch
import yaml

from forgery.components import resolve_target
from forgery.detection.model_path import PRETRAINED_PATH
from forgery.runs.config_migrations import VERSION_1_COMPONENTS

STORED_DIRECTORY = Path(__file__).parent


def find_targets(config):
    return set(re.findall(r"'_target_': '([\w.]+)'", repr(config)))


def test_released_targets_resolve():
    for target in (STORED_DIRECTORY / "released_targets.txt").read_text().split():
        assert callable(resolve_target(target))


@pytest.mark.parametrize("source", ["configs", "checkpoints", "migration"])
def test_stored_targets_resolve(source):
    if source == "configs":
        configs = [yaml.safe_load(path.read_text()) for path in STORED_DIRECTORY.rglob("config.yaml")]
    elif source == "checkpoints":
        paths = [PRETRAINED_PATH, *STORED_DIRECTORY.rglob("*.ckpt")]
        configs = [torch.load(path, weights_only=True)["forgery"] for path in paths]
    else:
        configs = VERSION_1_COMPONENTS
    targets = find_targets(configs)
    assert "forgery.detection.network.Network" in targets
    for target in targets:
        assert callable(resolve_target(target))
