import torch

import forgery
from forgery.config.compose import to_settings
from forgery.detection.methods.tall import tile_frames
from forgery.engine.detector import build_initial_network
from tests.helpers import compose_config


def test_frames_are_tiled_in_row_major_order():
    clips = torch.rand(2, 4, 5, 5, 3)
    rows = [torch.cat([clips[:, first], clips[:, first + 1]], dim=2) for first in (0, 2)]
    assert torch.equal(tile_frames(clips, 2), torch.cat(rows, dim=1))


def test_tall_on_swin_satisfies_model_contract():
    options = "+method=tall backbone.model=swin_tiny_patch4_window7_224 backbone.weights=random crop.size=32"
    forgery.check_model(lambda: build_initial_network(to_settings(compose_config(*options.split())))[0], 32, frames=4)
