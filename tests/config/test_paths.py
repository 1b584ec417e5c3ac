import pytest

from forgery.config.compose import build_resumed_settings, to_settings
from forgery.config.paths import quote_path_override
from forgery.errors import UserError
from tests.helpers import compose_config


@pytest.mark.parametrize("name", ["données", "my set, 2 (b=1)", "顔's", "2024", "a\\", "a${b}"])
def test_path_override_needs_no_quotes(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    assert to_settings(compose_config("data=folder", quote_path_override(f"data.root={name}"))).data["root"] == str(
        tmp_path / name
    )


@pytest.mark.parametrize(
    "override", ["data.root=a,b", "data.root='a'", "checkpoint=null", "hydra.run.dir=r/${seed}", "seed=0"]
)
def test_non_path_override_is_not_quoted(override):
    assert quote_path_override(override) == override


@pytest.mark.parametrize("name", ["a${seed}", "a${b", "a\\${b}"])
def test_interpolation_syntax_in_existing_root_is_text_also_on_resume(tmp_path, name):
    (root := tmp_path / name / "faces").mkdir(parents=True)
    config = compose_config("data=folder", f"data.root={root}", "logger=none")
    assert build_resumed_settings(to_settings(config).model_dump(), tmp_path, config, []).data["root"] == str(root)


def test_unclosed_interpolation_in_working_directory_is_named(tmp_path, monkeypatch):
    (tmp_path / "a${b").mkdir()
    monkeypatch.chdir(tmp_path / "a${b")
    with pytest.raises(UserError, match=r"cannot store the path .*a\$\{b,"):
        compose_config()
