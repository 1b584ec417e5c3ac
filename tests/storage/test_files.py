import pytest

from forgery.storage.files import compute_stable_hash, write_atomically


def test_failed_atomic_write_preserves_existing_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_text("ne")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_stable_hash_matches_blake2b():
    assert compute_stable_hash("abc") == 0xD8BB14D833D59559  # b2sum -l 64
