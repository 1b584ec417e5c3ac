import forgery
from forgery.config.compose import to_settings
from forgery.sweeps import fingerprints
from tests.helpers import compose_config


def test_code_fingerprint_covers_engine_package(tmp_path, monkeypatch):
    (job_file := tmp_path / "engine/detector.py").parent.mkdir()
    monkeypatch.setattr(forgery, "__file__", str(tmp_path / "__init__.py"))
    settings = to_settings(compose_config())
    original_fingerprint = fingerprints.compute_code_fingerprint(settings)
    job_file.write_text("changed")
    assert fingerprints.compute_code_fingerprint(settings) != original_fingerprint
