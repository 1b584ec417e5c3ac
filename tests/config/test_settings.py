import pytest

from forgery.config.compose import to_settings
from forgery.errors import UserError
from tests.helpers import compose_config


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+experimnt=fast", "unknown key experimnt. Choices: task"),
        ("+train.stepz=3", "stepz. Choices: steps"),
        ("+crop.sise=3", "sise. Choices: size"),
        ("stage=fit", "'prepare', 'audit', 'train' or 'test'"),
        ("train.steps=0", "greater than 0"),
        ("backbone=vgg16 placement=block4", "Choices: early, late, middle"),
        ("attention=none supervision=weak", "supervision=none"),
        ("attention=none detector.score=map", "no map"),
        ("landmarks=none self_blend.share=0.5", "need landmarks"),
        ("stage=test", "checkpoint=RUN"),
        ("data=folder", "data.root"),
    ],
)
def test_invalid_settings_error_lists_choices(overrides, message):
    with pytest.raises(UserError, match=message):
        to_settings(compose_config(*overrides.split()))
