import pytest

from forgery.errors import UserError
from tests.helpers import TINY_DETECTOR, run_hydra_cli, run_training


@pytest.mark.parametrize("prefix", ["", "+"])
@pytest.mark.parametrize(
    ("override", "equivalent"),
    [
        ("trainer=gpu", "strategy=gpu"),
        ("ckpt_path=last.ckpt", "resume=RUN"),
        ("data.batch_size=32", "detector.real=N"),
        ("trainer.max_epochs=3", "train.epochs=N"),
        ("model.optimizer.lr=0.1", "train.lr="),
    ],
)
def test_template_override_error_names_equivalent(tmp_path, prefix, override, equivalent):
    with pytest.raises(UserError, match=f"Instead of {override.partition('=')[0]}=, use .*{equivalent}"):
        run_training(tmp_path, *TINY_DETECTOR, prefix + override)


def test_command_line_error_names_equivalent(tmp_path):
    result = run_hydra_cli("ckpt_path=last.ckpt", cwd=tmp_path)
    assert result.returncode == 2 and "resume=RUN" in result.stderr


def test_unrelated_error_has_no_suggestion(tmp_path):
    with pytest.raises(UserError) as error:
        run_training(tmp_path, "+trainer.precision=32", "seed=-1")
    assert "Instead" not in str(error.value)
