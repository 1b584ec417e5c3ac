"""Tests of video decoding and encoding. The colour references are the formulas of BT.709, BT.2100 and BT.2408."""

import multiprocessing
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import Colorspace

from forgery.errors import UnreadableError
from forgery.media import video
from forgery.media.codecs import apply_h264_compression
from forgery.media.files import is_video
from tests.synthetic_media import (
    compute_chart_error,
    corrupt_packet,
    create_colour_chart,
    create_numbered_frames,
    create_texture,
    encode_timed_video,
    encode_video,
    replace_codec_tag,
    save_video,
)

TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def read_first_frame(path):
    return next(video.read_frames(path)).image


def encode_tagged_video(path, images, matrix=None, pixel_format="yuv420p", configure_stream=None, options=None, **tags):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 25, {"crf": "10", "preset": "ultrafast"})
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = images[0].shape[:2], pixel_format
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if configure_stream:
            configure_stream(stream)
        for image in images:
            frame = av.VideoFrame.from_ndarray(image, format="rgb24" if image.dtype == np.uint8 else "rgb48le")
            container.mux(stream.encode(frame.reformat(format=pixel_format, dst_colorspace=matrix)))
        container.mux(stream.encode())
    return path


def encode_hlg(nits):
    """Apply the inverse OOTF and the OETF of BT.2100 HLG to `nits`."""
    scene = nits / 1000 * ((nits / 1000) @ [0.2627, 0.678, 0.0593])[..., None] ** (-1 / 6)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log((12 * scene - 0.28467).clip(1e-9)) + 0.55991)


def encode_pq(nits):
    """Apply the inverse EOTF of BT.2100 PQ to `nits`."""
    power = (nits / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mov", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mpeg4"), ("a.mpg", "mpeg1video")]
)
def test_selected_frames_span_the_video(tmp_path, name, codec):
    path = encode_video(tmp_path / name, codec, create_numbered_frames(41))
    info = video.probe_video(path)
    frames = list(video.read_frames(path, video.select_frame_indices(info, 5)))
    assert (info.frame_count, info.frame_rate) == (41, 25)
    assert (
        [frame.index for frame in frames] == [round(frame.image.mean() / 5) for frame in frames] == [0, 10, 20, 30, 40]
    )


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx")])
def test_frames_are_selected_by_timestamp(tmp_path, name, codec):
    timestamps = [100 * index + 8000 * (index > 10) for index in range(20)]  # frame 10 is displayed from 1 s to 9.1 s
    path = encode_timed_video(tmp_path / name, create_numbered_frames(20), timestamps, codec, {"crf": "10"})
    info = video.probe_video(path)
    assert info.seconds == pytest.approx(10, abs=0.11)
    assert [info.get_frame_index(tick) for tick in video.select_ticks(info, None)] == [0, *[10] * 9]


def test_sample_count_is_bounded_for_extreme_timestamps():
    info = video.VideoInfo.from_timestamps([0, 0.04, 1e9], 0.04)
    assert max(len(video.select_ticks(info, frames)) for frames in (None, 10**9)) <= video.probe.MAX_SAMPLE_COUNT + 1


def test_unknown_codec_is_unreadable(tmp_path):
    path = replace_codec_tag(save_video(tmp_path / "a.mov", create_numbered_frames(2)), b"avc1")
    with pytest.raises(UnreadableError, match="codec is not supported"):
        video.probe_video(path)


@pytest.mark.parametrize("indices", [None, range(30)])
@pytest.mark.parametrize(("position", "lost_indices"), [(14, {14}), (10, set(range(10, 20)))])
def test_frames_after_damage_keep_their_indices(tmp_path, indices, position, lost_indices):
    options = {"g": "10", "sc_threshold": "0", "bf": "0"}  # packet 10 is a key frame
    path = corrupt_packet(encode_video(tmp_path / "a.mp4", "libx264", create_numbered_frames(30), 0, options), position)
    damaged_packets = set()
    frames = list(video.read_frames(path, indices, damaged_packets.add))
    assert damaged_packets == lost_indices
    assert [frame.index for frame in frames] == sorted(set(range(30)) - lost_indices)
    assert all(frame.index == round(25 * frame.seconds) for frame in frames)


def test_audio_with_unknown_codec_is_omitted(tmp_path, caplog):
    with av.open(source := tmp_path / "in.mov", "w") as output:
        video_stream, audio_stream = (
            output.add_stream("libx264", 10, width=64, height=48),
            output.add_stream("alac", 8000),
        )
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 4096), np.float32), "fltp", "stereo")
        silence.sample_rate = 8000
        output.mux(video_stream.encode(av.VideoFrame(64, 48)) + video_stream.encode(None))
        output.mux(audio_stream.encode(silence) + audio_stream.encode(None))
    source.write_bytes(source.read_bytes().replace(b"alac", b"zzzz"))
    with video.write_video(tmp_path / "out.mp4", Fraction(10), audio_source=source) as write_frame:
        write_frame(create_texture(0), 0)
    assert video.probe_video(tmp_path / "out.mp4").frame_count == 1 and "no audio" in caplog.text


def test_default_selection_is_one_frame_per_second():
    assert video.select_frame_indices(video.VideoInfo(91, Fraction(30000, 1001)), None) == [0, 29, 59, 89]


def test_selection_is_limited_to_frame_count():
    assert video.select_frame_indices(video.VideoInfo(1, Fraction(25)), 32) == [0]


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_rotation_metadata_is_honoured(tmp_path, rotation):
    upright = create_texture(1, (96, 64))
    stored = np.ascontiguousarray(np.rot90(upright, -rotation // 90))  # `rotation` is anticlockwise
    [frame] = video.read_frames(encode_video(tmp_path / "a.mp4", "libx264", [stored], rotation))
    assert np.abs(frame.image.astype(int) - upright).mean() < 15


def test_writer_preserves_odd_size_and_variable_timestamps(tmp_path):
    times = [0, 0.1, 0.15, 0.5, 0.6]
    with video.write_video(tmp_path / "a.mp4", Fraction(81090001, 8109000), synthetic=True) as write_frame:
        for frame, seconds in zip(create_numbered_frames(5, (33, 51)), times, strict=True):
            write_frame(frame, seconds)
    frames = list(video.read_frames(tmp_path / "a.mp4"))
    assert [frame.seconds for frame in frames] == pytest.approx(times)
    assert frames[0].image.shape == (33, 51, 3)


def test_synthetic_marker_is_in_comment_tag(tmp_path):
    with video.write_video(tmp_path / "a.mp4", Fraction(10), synthetic=True) as write_frame:
        write_frame(create_numbered_frames(1)[0], 0)
    assert "compositeWithTrainedAlgorithmicMedia" in av.open(tmp_path / "a.mp4").metadata["comment"]


def test_copied_audio_stays_in_sync(tmp_path):
    beep = np.zeros((1, 44100 * 2), np.float32)
    beep[0, 44100:] = 0.5 * np.sin(np.arange(44100) / 10)
    with av.open(tmp_path / "in.mkv", "w") as output:
        video_stream = output.add_stream("libx264", 10, width=64, height=48)
        audio_stream = output.add_stream("flac", 44100, layout="mono")
        samples = av.AudioFrame.from_ndarray(beep, format="flt", layout="mono")
        samples.sample_rate, samples.pts = 44100, 0
        for frame in [
            *(av.VideoFrame.from_ndarray(image, format="rgb24") for image in create_numbered_frames(20)),
            None,
        ]:
            output.mux(video_stream.encode(frame))
        output.mux(audio_stream.encode(samples) + audio_stream.encode(None))
    with video.write_video(tmp_path / "out.mp4", Fraction(10), audio_source=tmp_path / "in.mkv") as write_frame:
        for frame in video.read_frames(tmp_path / "in.mkv"):
            write_frame(frame.image, frame.seconds)
    audio_levels = [
        (frame.time, np.abs(frame.to_ndarray()).max()) for frame in av.open(tmp_path / "out.mp4").decode(audio=0)
    ]
    assert next(time for time, level in audio_levels if level > 0.1) == pytest.approx(1, abs=0.05)
    assert audio_levels[-1][0] == pytest.approx(2, abs=0.05)
    assert video.probe_video(tmp_path / "out.mp4") == video.VideoInfo(20, 10)


def test_sample_aspect_ratio_is_applied(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as output:
        stream = output.add_stream("libx264", 25, width=64, height=48)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        output.mux(
            stream.encode(av.VideoFrame.from_ndarray(create_numbered_frames(1)[0], format="rgb24"))
            + stream.encode(None)
        )
    assert next(video.read_frames(tmp_path / "a.mp4")).image.shape == (48, 96, 3)


def test_non_utf8_metadata_is_tolerated(tmp_path):
    with video.write_video(path := tmp_path / "a.mp4", Fraction(10), synthetic=True) as write_frame:
        write_frame(create_numbered_frames(1)[0], 0)
    path.write_bytes(path.read_bytes().replace(b"Synthetic", b"Synth\xe9tic"))
    assert video.probe_video(path).frame_count == 1


def test_decoding_is_fork_safe(tmp_path):
    def decode_and_compress(size):
        list(video.read_frames(save_video(tmp_path / "a.mp4", create_numbered_frames(2, size))))
        apply_h264_compression(create_texture(0, size), 30)

    decode_and_compress((64, 64))
    worker = multiprocessing.get_context("fork").Process(target=decode_and_compress, args=[(96, 128)], daemon=True)
    worker.start()
    worker.join(20)
    assert worker.exitcode == 0


def test_truncated_video_is_unreadable(tmp_path):
    path = save_video(tmp_path / "a.mp4", create_numbered_frames(10))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UnreadableError):
        video.probe_video(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mov"])
def test_synthetic_marker_is_in_xmp_box(tmp_path, suffix):
    with video.write_video(path := tmp_path / f"a{suffix}", Fraction(10), synthetic=True) as write_frame:
        write_frame(create_texture(0), 0)
    content, boxes = path.read_bytes(), {}
    while content:
        size = int.from_bytes(content[:4])
        boxes[content[4:8]], content = content[8:size], content[size:]
    assert boxes[b"uuid"][:4].hex() == "be7acfcb" and b"compositeWithTrainedAlgorithmicMedia" in boxes[b"uuid"]
    assert video.probe_video(path).frame_count == 1


@pytest.mark.parametrize("name", ["a.mpg", "a.ts"])
def test_truncation_is_detected_without_declared_duration(tmp_path, name):
    path = encode_video(tmp_path / name, "mpeg2video", [create_texture(index) for index in range(40)])
    assert not video.probe_video(path).is_truncated
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 44 // 100])
    assert video.probe_video(path).is_truncated


@pytest.mark.parametrize(
    ("size", "matrix", "tags"),
    [
        ((1280, 720), Colorspace.ITU709, {}),
        ((640, 480), Colorspace.ITU601, {}),
        ((64, 64), Colorspace.ITU709, {"colorspace": 1}),
    ],
)
def test_colour_matrix_follows_tag_or_frame_size(tmp_path, size, matrix, tags):
    assert (
        compute_chart_error(
            read_first_frame(encode_tagged_video(tmp_path / "a.mp4", [create_colour_chart(*size)], matrix, **tags))
        )
        <= 3
    )


@pytest.mark.parametrize(("curve", "tag"), [(encode_hlg, 18), (encode_pq, 16)])
def test_hdr_is_tone_mapped(tmp_path, curve, tag):
    signal = (65535 * curve(203 * (create_colour_chart(64, 64) / 255) ** 2.4 @ TO_BT2020.T)).astype(
        np.uint16
    )  # BT.2408's white
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": tag}
    assert (
        compute_chart_error(
            read_first_frame(
                encode_tagged_video(tmp_path / "a.mov", [signal], Colorspace.BT2020, "yuv420p10le", **tags)
            )
        )
        <= 12
    )


@pytest.mark.parametrize("size", [(64, 64), (1280, 720)])
def test_written_video_is_tagged_bt709_and_preserves_colours(tmp_path, size):
    with av.open(str(save_video(tmp_path / "a.mp4", [create_colour_chart(*size)]))) as container:
        frame = next(container.decode(video=0))
        assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (1, 1, 1)
        assert compute_chart_error(frame.to_ndarray(format="rgb24")) <= 3


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("mirror", [False, True])
def test_display_matrix_rotates_and_flips(tmp_path, quarter_turns, mirror):
    image = create_texture(0, (128, 64))
    path = encode_tagged_video(
        tmp_path / "a.mp4",
        [image],
        configure_stream=lambda stream: stream.set_display_rotation(90 * quarter_turns, hflip=mirror),
    )
    expected = np.rot90(image, quarter_turns)[:, :: -1 if mirror else 1]
    assert np.abs(read_first_frame(path).astype(int) - expected).mean() < 12


@pytest.mark.parametrize("suffix", [".ts", ".m2ts", ".flv"])
def test_transport_stream_and_flv_files_are_decoded(tmp_path, suffix):
    path = encode_tagged_video(tmp_path / f"a{suffix}", [create_colour_chart(64, 64)] * 5)
    assert (
        is_video(path) and video.probe_video(path).frame_count == 5 and compute_chart_error(read_first_frame(path)) <= 3
    )


def test_cover_art_is_not_a_video_stream(tmp_path):
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        audio, cover = container.add_stream("aac", 48000), container.add_stream("mjpeg")
        context = cover.codec_context
        context.width, context.height, context.pix_fmt = 64, 64, "yuvj420p"
        cover.disposition = av.stream.Disposition.attached_pic
        container.mux(cover.encode(av.VideoFrame.from_ndarray(create_texture(0), format="rgb24")) + cover.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 4096), np.float32), "fltp", "stereo")
        silence.sample_rate = 48000
        container.mux(audio.encode(silence) + audio.encode())
    with pytest.raises(UnreadableError, match="no video stream"):
        video.probe_video(tmp_path / "song.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_truncation_is_detected_from_declared_duration(tmp_path, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else None
    path = encode_tagged_video(tmp_path / name, [create_texture(seed) for seed in range(50)], options=options)
    assert video.probe_video(path).frame_count == 50
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableError, match="truncated"):
        video.probe_video(path)
