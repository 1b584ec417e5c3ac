"""Properties of the package as a whole."""

import os
import subprocess
import sys

import forgery


def test_import_does_not_change_process_state():
    code = """
import os, cv2, PIL.Image
get_state = lambda: (sorted(os.environ), cv2.getNumThreads(), PIL.Image.MAX_IMAGE_PIXELS)
expected = get_state()
import forgery, forgery.config.compose, forgery.inference.detector, forgery.viewer.server
forgery.load_detector, forgery.train
assert get_state() == expected
"""
    assert subprocess.run([sys.executable, "-c", code], env={"PATH": os.environ["PATH"]}).returncode == 0


def test_source_avoids_apis_missing_on_windows():
    sources = "".join(path.read_text() for path in (forgery.HOME / "forgery").rglob("*.py"))
    assert not [
        name
        for name in ("os.sysconf", "signal.SIGHUP", "import fcntl", "os.fork", "import resource")
        if name in sources
    ]
