import pytest

import forgery
from tests.helpers import SMALL_JOB, run_training


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("attention=pca", "does not use `attention`"),
        ("map_loss=balanced", "does not use `map_loss`"),
        ("detector.score=map", "no map to score with"),
        ("pseudo_fakes=video", "self_blend.share=0"),
        ("input=clip", "takes one frame"),
        ("+trainer.limit_val_batches=0", "cannot be disabled"),
    ],
)
def test_override_unused_by_method_is_rejected(tmp_path, override, message):
    with pytest.raises(forgery.UserError, match=message):
        run_training(tmp_path, "+method=spsl", *SMALL_JOB, override)


@pytest.mark.parametrize("override", ["augment=[flip,light]", "+method=[spsl,xception]", "strategy=[auto,cpu]"])
def test_list_for_single_choice_group_is_rejected(tmp_path, override):
    with pytest.raises(forgery.UserError, match="takes one option"):
        run_training(tmp_path, override)
