"""Tests of drag-and-drop uploads and of downloads in stock Firefox.

Selenium drives it, because Playwright requires a newer or patched one.
"""

import hashlib
import shutil

import pytest

from tests.synthetic_media import save_image
from tests.viewer.stub_viewer import DROP_FILE_SCRIPT, FAKE_SCORE, create_scored_scene, start_stub_viewer

webdriver = pytest.importorskip("selenium.webdriver")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait
TIMEOUT_SECONDS = 60


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    """Return a browser that saves downloads to `tmp_path`."""
    browser_path, driver_path = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (browser_path and driver_path):
        pytest.skip("firefox-esr or geckodriver is not installed")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser_path
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)  # selects browser.download.dir
    options.set_preference("browser.download.dir", str(tmp_path))
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver_path)) as driver:
        driver.implicitly_wait(TIMEOUT_SECONDS)
        yield driver


def test_dropped_file_survives_reload_and_downloads(firefox, square_faces, tmp_path):
    content = save_image(tmp_path / "face.png", create_scored_scene((10, 10, 80, FAKE_SCORE))).read_bytes()
    report_path, sha256 = tmp_path / "face.png.html", hashlib.sha256(content).hexdigest()
    with start_stub_viewer(tmp_path) as viewer:
        firefox.get(viewer.url)
        firefox.execute_script(f"({DROP_FILE_SCRIPT})(arguments[0])", ["face.png", list(content)])
        assert firefox.find_element("css selector", ".card .verdict").text == "fake"
        firefox.refresh()
        firefox.find_element("css selector", ".download:not([hidden])").click()
        WebDriverWait(firefox, TIMEOUT_SECONDS).until(
            lambda _: report_path.exists() and sha256 in report_path.read_text()
        )
