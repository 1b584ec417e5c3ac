import re

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forgery.errors import UnreadableError
from forgery.media import video
from tests.synthetic_media import create_numbered_frames, create_texture, encode_video


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mp4", "libx264", {"g": "12"}),
        ("a.mkv", "libx264", {"x264-params": "keyint=10:open-gop=1:b-adapt=0"}),
        ("a.mp4", "libx264", {"x264-params": "keyint=10:intra-refresh=1"}),
        ("a.mov", "libx265", {"x265-params": "keyint=10:log-level=none"}),
        ("a.webm", "libvpx-vp9", {"g": "12"}),
    ],
)
def test_sparse_decoding_matches_sequential_decoding(tmp_path, name, codec, options):
    path = encode_video(
        tmp_path / name, codec, [np.roll(create_texture(0), index, axis=1) for index in range(60)], options=options
    )
    if not options:
        assert 3 in {frame.pict_type for frame in av.open(path).decode(video=0)}  # 3 is a B-frame, which is skipped
    all_frames, rng = list(video.read_frames(path)), np.random.default_rng(0)
    for count in (1, 2, 3, 4, 5, 6, 16, 60):
        indices = sorted(rng.permutation(60)[:count])
        frames = list(video.read_frames(path, indices))
        assert [(frame.index, frame.seconds) for frame in frames] == [
            (index, all_frames[index].seconds) for index in indices
        ]
        assert all(np.array_equal(frame.image, all_frames[frame.index].image) for frame in frames)


def test_corrupt_packet_outside_requested_gops_is_not_decoded(tmp_path):
    path = encode_video(
        tmp_path / "a.mp4", "libx264", create_numbered_frames(40), options={"g": "10", "sc_threshold": "0"}
    )
    packet, content = list(av.open(path).demux(video=0))[10], bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)
    assert [round(frame.image.mean() / 5) for frame in video.read_frames(path, [3, 35])] == [3, 35]
    with pytest.raises(UnreadableError):
        list(video.read_frames(path, [15]))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    codec_and_suffix=st.sampled_from(
        [("libx264", ".mp4"), ("libx264", ".mkv"), ("libx265", ".mov"), ("libvpx-vp9", ".webm")]
    ),
    chroma=st.sampled_from(["yuv420p", "yuv422p", "yuv444p"]),
    b_frame_count=st.integers(0, 3),
    gop_size=st.integers(4, 12),
    indices=st.sets(st.integers(0, 29), min_size=1, max_size=5),
)
def test_sparse_decoding_matches_sequential_for_random_encodings(
    tmp_path_factory, codec_and_suffix, chroma, b_frame_count, gop_size, indices
):
    options = {"g": str(gop_size), "bf": str(b_frame_count), "x265-params": "log-level=none", "cpu-used": "5"}
    frames = [np.roll(create_texture(0), index, axis=1) for index in range(30)]
    path = encode_video(
        tmp_path_factory.mktemp("clip") / f"a{codec_and_suffix[1]}",
        codec_and_suffix[0],
        frames,
        options=options,
        chroma=chroma,
    )
    all_frames, selected_frames = list(video.read_frames(path)), list(video.read_frames(path, indices))
    assert [frame.index for frame in selected_frames] == sorted(indices)
    assert all(np.array_equal(frame.image, all_frames[frame.index].image) for frame in selected_frames)


def test_sparse_decoding_reads_x264_build_from_first_packet(tmp_path):
    """FFmpeg decodes 4:4:4 from x264 builds before 151 differently, and only the first packet names the build."""
    frames = [np.roll(create_texture(0, (256, 256)), 3 * index, axis=1) for index in range(9)]
    path = encode_video(
        tmp_path / "a.mp4", "libx264", frames, 0, {"g": "4", "sc_threshold": "0", "crf": "30"}, "yuv444p"
    )
    [new_build_frame] = video.read_frames(path, [8])
    path.write_bytes(re.sub(rb"x264 - core \d{3}", b"x264 - core 148", path.read_bytes()))
    [old_build_frame] = video.read_frames(path, [8])
    # The wrong build number causes a decoding error mid-frame, below which the pixels are undefined.
    assert np.array_equal(old_build_frame.image[:8, :64], list(video.read_frames(path))[8].image[:8, :64])
    assert not np.array_equal(old_build_frame.image, new_build_frame.image)
