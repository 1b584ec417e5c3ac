from forgery.config.compose import to_settings
from forgery.runs.config_migrations import migrate_config
from tests.helpers import compose_config


def test_version_3_readers_keep_their_file_selection():
    overrides = ["data=deepfakebench", "data.root=a", "protocol=deepfakebench"]
    overrides += ["+data@test.df40=df40", "test.df40.root=b", "test.df40.reals_root=a"]
    stored = to_settings(compose_config(*overrides)).model_dump()
    migrated = migrate_config(stored, 3)
    assert migrated["data"] == stored["data"] | {"first_frames": None}
    assert migrated["test"]["df40"] == stored["test"]["df40"] | {"first_frames": None, "before_0_4": True}
