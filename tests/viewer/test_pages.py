"""Browser tests of the viewer, its download and the HTML reports. They share one stub server and one browser."""

import hashlib
import re
import struct
import urllib.error
import urllib.request
import zlib
from itertools import product
from types import SimpleNamespace
from uuid import UUID

import pandas as pd
import pytest
import torch
from playwright.sync_api import expect

from forgery.inference.batch import predict_to_directory
from forgery.inference.detector import Detector
from forgery.inference.report import write_prediction_report
from forgery.inference.writer import PredictionWriter
from forgery.viewer import test_faces
from tests.helpers import read_predictions
from tests.synthetic_media import create_texture, save_image, save_video
from tests.viewer.stub_viewer import (
    BORDERLINE_SCORE,
    DROP_FILE_SCRIPT,
    FAKE_SCORE,
    METADATA,
    REAL_SCORE,
    RedLevelScorer,
    create_scored_scene,
    start_stub_viewer,
)

PHONE_VIEWPORT = {"width": 390, "height": 800}


class StubScoredFaces:
    def get_sample(self, row):
        return SimpleNamespace(image=torch.from_numpy(self[row][0]), extras={})

    def __getitem__(self, row):
        return create_texture(row), None


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    """Return a viewer whose test faces are 20 real images (scores 0.01 to 0.96) and two frames of a fake video."""
    reals = [("photos", f"{index}.png", 0, 0, "", 0.01 + index / 20) for index in range(20)]
    fakes = [("clips", "a.mp4", frame, 1, "identity_swap", 0.3) for frame in (0, 8)]
    scores = pd.DataFrame(reals + fakes, columns=["dataset", "name", "frame", "label", "kind", "score"])
    browser = test_faces.TestFaceBrowser(Detector(RedLevelScorer()), scores, StubScoredFaces())
    with start_stub_viewer(tmp_path_factory.mktemp("uploads"), browser) as viewer:
        yield viewer


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    directory = tmp_path_factory.mktemp("media")
    (unreadable := directory / "<i>bad.jpg").write_text("not an image")
    real_image, fake_image = (create_scored_scene((10, 10, 80, score)) for score in (REAL_SCORE, FAKE_SCORE))
    return SimpleNamespace(
        real=save_image(directory / "first.png", real_image),
        fake=save_image(directory / "second.png", fake_image),
        unreadable=unreadable,
        video=save_video(directory / "clip.mp4", [real_image] * 10 + [fake_image] * 8 + [real_image] * 10),
    )


@pytest.fixture
def viewer_page(viewer, page, square_faces):
    """Return the viewer's page. Teardown asserts that it made no outbound request."""
    request_urls = []
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto(viewer.url)
    yield page
    viewer.scorer.is_enabled.set()
    assert all(url.removeprefix("blob:").startswith((viewer.url, "data:")) for url in request_urls)


def upload_file(page, path):
    """Upload `path` and return the locator of its entry."""
    page.locator("input[type=file]").set_input_files(path)
    return page.locator(".file", has_text=path.name)


def drop_file(page, path):
    page.evaluate(DROP_FILE_SCRIPT, [path.name, list(path.read_bytes())])
    return page.locator(".file", has_text=path.name)


def get_badge(entry):
    return entry.locator("summary .verdict")


def download_result(page, entry):
    with page.expect_download() as download:
        entry.get_by_text("Download result").click()
    return download.value


def fits_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_page_shows_disclaimer(viewer_page):
    expect(viewer_page.get_by_text("A score is no proof")).to_be_visible()


def test_image_result_shows_three_zones(viewer_page, media):
    expect(upload_file(viewer_page, media.real).locator(".scale span")).to_have_text(["real", "uncertain", "fake"])


def test_dropped_file_is_listed_first_and_scrolled_into_view(viewer_page, media):
    viewer_page.set_viewport_size(PHONE_VIEWPORT)
    expect(get_badge(drop_file(viewer_page, media.video))).to_have_text("fake")
    viewer_page.evaluate("scrollTo(0, document.body.scrollHeight)")
    entry = drop_file(viewer_page, media.real)
    expect(viewer_page.locator(".file .name")).to_have_text(["first.png", "clip.mp4"])
    expect(entry.locator(".lead")).to_be_in_viewport()
    expect(get_badge(entry)).to_be_in_viewport()


@pytest.mark.parametrize("is_reload", [True, False], ids=["reload", "back"])
def test_results_return_after_navigation_and_can_be_cleared(viewer, viewer_page, media, is_reload):
    earlier_uploads = set(viewer.queue.upload_directory.iterdir())
    viewer_page.locator("input[type=file]").set_input_files([media.real, media.fake])
    expect(get_badge(viewer_page)).to_have_text(["real", "fake"])
    if is_reload:
        viewer_page.reload()
    else:
        viewer_page.goto(f"{viewer.url}/viewer.js")
        viewer_page.go_back()
    expect(get_badge(viewer_page)).to_have_text(["real", "fake"])
    with viewer_page.expect_response(lambda response: response.request.method == "DELETE"):
        viewer_page.get_by_role("button", name="Clear").first.click()
    assert len(set(viewer.queue.upload_directory.iterdir()) - earlier_uploads) == 1


def test_files_are_listed_only_for_their_browser(viewer, viewer_page, media):
    expect(get_badge(upload_file(viewer_page, media.real))).to_have_text("real")
    response = viewer_page.request.get(f"{viewer.url}/files", headers={"X-Client-Id": str(UUID(int=1))})
    assert response.json() == []


def test_collapsed_entries_show_their_stage(viewer, viewer_page, media):
    viewer.scorer.is_enabled.clear()
    viewer_page.locator("input[type=file]").set_input_files([media.real] * 4)
    expect(get_badge(viewer_page).filter(has_text="waiting").filter(visible=True)).to_have_count(3)
    expect(get_badge(viewer_page).filter(has_text="checking")).to_be_visible()


def test_clear_cancels_job_and_deletes_upload(viewer, viewer_page, media):
    earlier_uploads = set(viewer.queue.upload_directory.iterdir())
    viewer.scorer.is_enabled.clear()
    entry = upload_file(viewer_page, media.video)
    expect(entry).to_contain_text(re.compile(r"checking frame \d+ of 28"))
    with viewer_page.expect_response(lambda response: response.request.method == "DELETE"):
        entry.get_by_text("Clear").click()
    viewer.scorer.is_enabled.set()
    # Videos share one worker, so this result implies that the cancelled job has ended.
    expect(upload_file(viewer_page, media.video)).to_contain_text("Seen in 28")
    assert len(set(viewer.queue.upload_directory.iterdir()) - earlier_uploads) == 1


def test_unreadable_upload_shows_error(viewer_page, media):
    expect(upload_file(viewer_page, media.unreadable)).to_contain_text("could not be opened as a picture")


def test_image_over_pixel_limit_names_the_limit(viewer_page, media, tmp_path):
    content = media.real.read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + content[24:29]
    (path := tmp_path / "huge.png").write_bytes(content[:12] + header + zlib.crc32(header).to_bytes(4) + content[33:])
    expect(upload_file(viewer_page, path)).to_contain_text("The limit is 250 megapixels")


def test_video_without_extension_is_scored(viewer_page, media, tmp_path):
    (path := tmp_path / "recording").write_bytes(media.video.read_bytes())
    expect(upload_file(viewer_page, path)).to_contain_text("Seen in 28 checked frames")


def test_dropped_directory_is_named_as_the_cause(viewer_page, tmp_path):
    session = viewer_page.context.new_cdp_session(viewer_page)
    data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 200, "y": 200, "data": data})
    expect(viewer_page.locator(".file")).to_contain_text("This is a folder")


def test_full_disk_is_named_as_the_cause(viewer, viewer_page, tmp_path):
    key = UUID(int=2)
    viewer_page.evaluate("key => { crypto.randomUUID = () => key; }", str(key))
    (viewer.queue.upload_directory / f"{key.hex}.mp4").symlink_to("/dev/full")
    (path := tmp_path / "large.mp4").write_bytes(bytes(20 * 10**6))
    expect(upload_file(viewer_page, path)).to_contain_text("The disk is full")


@pytest.mark.parametrize(
    ("model_sha256", "message"),
    [("0" * 64, "it was restarted"), ("1" * 64, "restarted with another detector")],
    ids=["same_model", "other_model"],
)
def test_stop_and_restart_are_named_as_the_cause(page, square_faces, media, tmp_path, model_sha256, message):
    with start_stub_viewer(tmp_path) as first_viewer:
        page.goto(first_viewer.url)
        entry = upload_file(page, media.video)
        expect(get_badge(entry)).to_have_text("fake")
    entry.get_by_label("Next frame").click()
    expect(entry.get_by_role("alert")).to_contain_text("The viewer is not running")
    with start_stub_viewer(tmp_path, port=first_viewer.port, model_sha256=model_sha256):
        entry.get_by_text("Download result").click()
        expect(entry.get_by_role("alert")).to_contain_text(message)


def test_badge_counts_faces_that_were_not_judged(viewer_page, tmp_path):
    image = create_scored_scene((10, 10, 80, REAL_SCORE), *((x, 20, 30, REAL_SCORE) for x in (120, 180, 240)))
    entry = upload_file(viewer_page, save_image(tmp_path / "group.png", image))
    expect(get_badge(entry)).to_have_text("1 real, 3 not judged")
    expect(get_badge(entry)).to_have_attribute("data-label", "not judged")
    expect(entry.locator(".scale")).to_have_count(1)


@pytest.fixture
def crowd_entry(viewer_page, tmp_path):
    """Return the entry of an image with twelve small faces, at a phone's width."""
    faces = [(x, y, 40, REAL_SCORE) for x, y in product(range(0, 900, 150), (0, 100))]
    viewer_page.set_viewport_size(PHONE_VIEWPORT)
    entry = upload_file(viewer_page, save_image(tmp_path / "crowd.png", create_scored_scene(*faces, size=(900, 300))))
    expect(entry.locator(".annotation")).to_have_count(12)
    return entry


def test_numbers_cover_no_face(crowd_entry):
    face_boxes, number_boxes = (
        [element.bounding_box() for element in crowd_entry.locator(selector).all()]
        for selector in (".annotation", ".annotation .number")
    )
    for a, b in product(face_boxes, number_boxes):
        axes = ("x", "width"), ("y", "height")
        assert min(min(a[x] + a[size], b[x] + b[size]) - max(a[x], b[x]) for x, size in axes) < 0.5


def test_click_enlarges_image(viewer_page, crowd_entry):
    image = crowd_entry.locator(".annotated-image")
    initial_width = image.bounding_box()["width"]
    image.click()
    assert image.bounding_box()["width"] > 2 * initial_width and fits_viewport(viewer_page)


def test_video_opens_at_its_marked_most_suspect_frame(viewer_page, media):
    entry = upload_file(viewer_page, media.video)
    expect(entry.locator(".caption")).to_have_text("At 1.0 s, person 1 scores 0.999. This is the most suspect frame.")
    plot, marker = (entry.locator(selector).bounding_box() for selector in (".timeline-plot", ".peak"))
    assert (marker["x"] + marker["width"] / 2 - plot["x"]) / plot["width"] == pytest.approx(1 / 2.8, abs=0.01)


def test_timeline_click_shows_nearest_frame(viewer_page, media):
    entry = upload_file(viewer_page, media.video)
    plot = entry.locator(".timeline-plot")
    for fraction, caption in [(0.01, "At 0.0 s, person 1"), (0.99, "At 2.7 s, person 1")]:
        plot.click(position={"x": fraction * plot.bounding_box()["width"], "y": 50})
        expect(entry.locator(".caption")).to_contain_text(caption)


def test_arrow_keys_step_by_one_frame(viewer_page, media):
    entry = upload_file(viewer_page, media.video)
    for key, timestamp in [("ArrowRight", "1.1 s"), ("ArrowRight", "1.2 s"), ("ArrowLeft", "1.1 s")]:
        entry.get_by_role("slider").press(key)
        expect(entry.locator(".caption")).to_contain_text(f"At {timestamp}")


def test_download_is_self_contained_and_identifies_the_file(viewer_page, media):
    download = download_result(viewer_page, drop_file(viewer_page, media.real))
    html = download.path().read_text()
    assert download.suggested_filename == "first.png.html"
    assert hashlib.sha256(media.real.read_bytes()).hexdigest() in html and "A score is no proof" in html
    assert "<script" not in html and not re.search(r'(src|href)="(?!data:)', html)


def test_download_states_threshold_of_its_file_and_blind_spots(viewer_page, tmp_path):
    image = create_scored_scene((10, 10, 80, REAL_SCORE), (150, 10, 80, BORDERLINE_SCORE))
    download = download_result(viewer_page, upload_file(viewer_page, save_image(tmp_path / "two.png", image)))
    viewer_page.set_content(html := download.path().read_text())
    text = viewer_page.locator("body").inner_text()
    # Two faces double the threshold's odds, from 0.955 to 0.977.
    assert "two.png uncertain" in text and "fake above 0.977," in text and not re.search(r"above 0\.9[56]", html)
    assert "It misses blue squares." in text and "500 steps" not in text


def test_both_tabs_fit_phone_viewport(viewer_page, media):
    viewer_page.set_viewport_size(PHONE_VIEWPORT)
    for path, label in [(media.unreadable, "not judged"), (media.real, "real"), (media.video, "fake")]:
        expect(get_badge(upload_file(viewer_page, path))).to_have_text(label)
    assert fits_viewport(viewer_page)
    viewer_page.get_by_role("button", name="Test faces").click()
    expect(viewer_page.locator("#gallery")).to_contain_text("Page 1 of")
    assert fits_viewport(viewer_page)


@pytest.fixture
def gallery_page(viewer_page):
    viewer_page.get_by_role("button", name="Test faces").click()
    return viewer_page


def test_gallery_filters_update_counts_and_reset_page(gallery_page):
    gallery_page.get_by_role("button", name="Next").click()
    expect(gallery_page.locator("#gallery")).to_contain_text("Page 2 of")
    gallery_page.get_by_label("Threshold").fill("0")
    expect(gallery_page.locator("#counts")).to_have_text(re.compile(r"real, called fake: 20;.*caught: 2$"))
    expect(gallery_page.locator("#gallery")).to_contain_text("Page 1 of")


def test_gallery_returns_after_reload(gallery_page):
    gallery_page.get_by_label("Threshold").fill("0.5")
    gallery_page.get_by_role("button", name="Next").click()
    gallery_page.reload()
    expect(gallery_page.locator("#gallery")).to_be_visible()
    expect(gallery_page.locator("#gallery")).to_contain_text(re.compile("called fake: 10;.*Page 2 of", re.DOTALL))


def test_arrow_key_moves_threshold_by_small_step(gallery_page):
    threshold = gallery_page.get_by_label("Threshold")
    threshold.press("ArrowDown")
    expect(threshold).to_have_value("0.95")


@pytest.mark.parametrize("text", ["70", ""])
def test_invalid_threshold_replaces_counts_with_message(gallery_page, text):
    expect(gallery_page.locator("#counts")).to_be_visible()
    gallery_page.get_by_label("Threshold").fill(text)
    expect(gallery_page.locator("#gallery")).to_have_text("The threshold must be a number from 0 to 1, such as 0.7.")


def test_gallery_captions_name_dataset_and_frame(gallery_page):
    gallery_page.get_by_label("Fake type").select_option("identity_swap")
    expect(gallery_page.locator("figcaption")).to_contain_text(["clips: a.mp4, frame 0", "clips: a.mp4, frame 8"])


def test_untrusted_host_header_is_rejected(viewer):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="400"):
        opener.open(urllib.request.Request(viewer.url, headers={"Host": "elsewhere.example"}))


def create_record(path, score=None, verdict=None, flags=()):
    """Return the record of an image with one face, or with none if `score` is None."""
    decision = {"score": score, "verdict": verdict, "flags": list(flags)}
    status, faces = ("no_face", []) if score is None else ("ok", [decision])
    return {"path": path, "status": status, "faces": faces, "thresholds": {"real": 0.1, "fake": 0.9}, **decision}


@pytest.fixture
def report_page(page, tmp_path):
    """Return the report of a directory named `fake`: 70 faceless files, 60 small faces with high scores, 1 fake."""
    records = [create_record(f"fake/empty_{index}.jpg") for index in range(70)]
    records += [create_record(f"fake/small_{index}.jpg", 0.99, flags=["too_small"]) for index in range(60)]
    write_prediction_report(METADATA, [*records, create_record("fake/swap.jpg", 0.95, "fake")], [], tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    return page


def test_report_lists_fakes_first(report_page):
    expect(report_page.locator("#files tr").first).to_contain_text("swap.jpg")


def test_report_filter_matches_summary(report_page):
    expect(report_page.locator(".lead")).to_have_text("70 no face, 60 no verdict, 1 fake")
    for outcome, count in [("fake", 1), ("no verdict", 60), ("no face", 70)]:
        report_page.get_by_label("Result").select_option(outcome)
        expect(report_page.locator("#count")).to_contain_text(f"of {count} shown")


def test_report_shows_same_rows_after_back(report_page, media):
    report_page.get_by_label("Result").select_option("no face")
    report_page.get_by_label("Search").fill("empty")
    report_page.get_by_label("Order").select_option("name")
    report_page.get_by_text("Show more").click()
    report_page.goto(media.real.as_uri())
    report_page.go_back()
    expect(report_page.locator("#files td.long")).to_have_text([f"fake/empty_{index}.jpg" for index in range(70)])
    expect(report_page.get_by_label("Search")).to_have_value("empty")


def test_large_prediction_report_is_sortable_and_searchable(tmp_path, page):
    records = [create_record(f"directory/<b>{index}.jpg", index / 20_000, "real") for index in range(20_000)]
    write_prediction_report(METADATA, records, [], tmp_path)
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto((tmp_path / "report.html").as_uri())
    rows = page.locator("#files tr")
    page.get_by_label("Order").select_option("ascending")
    expect(rows.first).to_contain_text(re.compile(r"<b>\d.jpg0.000"))
    page.get_by_label("Search").fill(">12345.")
    expect(rows).to_have_text([re.compile("12345.jpg.*0.617.*real")])
    assert fits_viewport(page)


def test_timeline_page_is_readable_on_a_phone(chromium, square_faces, media, tmp_path):
    job_config = {"frames": "auto", "overlay_video": False}
    predict_to_directory(Detector(RedLevelScorer()), [media.video], PredictionWriter(tmp_path, False), job_config)
    with chromium.new_context(viewport=PHONE_VIEWPORT, is_mobile=True) as context:
        page = context.new_page()
        page.goto((tmp_path / read_predictions(tmp_path)[0]["timeline"]).as_uri())
        assert page.evaluate("innerWidth") == PHONE_VIEWPORT["width"]  # the page is not scaled down
        expect(page.get_by_role("heading")).to_contain_text("clip.mp4 fake")
        expect(page.locator(".score-axis b")).to_have_text(["fake", "uncertain", "real"])
        expect(page.locator(".score-axis .edge")).to_have_text(["1", "0.964", "0.043", "0"])


def test_run_report_fits_phone_viewport(detector_run, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto((detector_run / "report.html").as_uri())
    right_edges = page.evaluate(
        "[...document.querySelectorAll('td, img')].map(element => element.getBoundingClientRect().right)"
    )
    assert fits_viewport(page) and len(right_edges) > 50 and max(right_edges) <= PHONE_VIEWPORT["width"]
