import pytest

from forgery.detection.complexity import measure_complexity
from forgery.detection.network import Network
from forgery.faces.crop import CropConfig


def measure_backbone(model, size):
    return measure_complexity(Network({"name": model, "model": model, "weights": "random"}, size), CropConfig(size))


def test_resnet18_matches_published_figures():
    complexity = measure_backbone("resnet18", 224)
    assert complexity["parameters"] == 11_689_512 - 998 * 513  # torchvision's count, with 2 of its 1000 classes
    assert complexity["flops"] == pytest.approx(2 * 1.814e9, rel=0.001)  # two FLOPs per multiply-add


def test_transformer_flops_include_attention_products():
    width, token_count = 192, 17
    block = 12 * token_count * width**2 + 2 * token_count**2 * width
    multiply_adds = 16 * 768 * width + 12 * block + 2 * width
    assert measure_backbone("vit_tiny_patch16_224", 64)["flops"] == 2 * multiply_adds
