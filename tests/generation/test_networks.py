import pytest
import torch

from forgery.config.compose import to_settings
from forgery.generation.networks import Vfrn
from tests.helpers import compose_config


def build_vfrn(size, bottleneck):
    return Vfrn(4, size, bottleneck, "psn", False, warp=False, corrects_warp=False, guidance="pncc", guide_octaves=0)


@pytest.mark.parametrize(("size", "bottleneck", "expected"), [(64, 4, 4), (64, 16, 16), (96, 16, 24), (32, 64, 32)])
def test_bottleneck_sets_side_of_encoded_grid(size, bottleneck, expected):
    network = build_vfrn(size, bottleneck)
    inputs = {name: torch.rand(1, count, size, size) for name, count in [("source", 6), ("guide", 3), ("mask", 1)]}
    assert network.coarse.encoder(inputs["source"]).shape[-1] == expected
    assert network(inputs).shape == (1, 3, size, size)


@pytest.mark.parametrize(("overrides", "expected"), [([], (64, 16)), (["budget=paper"], (256, 64))])
def test_paper_experiment_has_no_warp_at_any_budget(overrides, expected):
    settings = to_settings(compose_config("+experiment=paper_vfrn", *overrides))
    options = settings.generator
    assert (settings.crop.size, options.width) == expected
    assert not any([options.warp, options.source_shape, options.source_texture, options.real_openings])
