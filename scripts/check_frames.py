"""Check that sparse decoding matches full decoding on every video in a directory.

python scripts/check_frames.py DIRECTORY
"""

import sys
import zlib
from pathlib import Path

import numpy as np

from forgery.media.files import is_video, list_media_files
from forgery.media.video import probe_video, read_frames

rng, videos, mismatches = np.random.default_rng(0), list(filter(is_video, list_media_files(Path(sys.argv[1])))), []
for path in videos:
    frame_count = probe_video(path).frame_count
    selections = [{frame_count - 1}, {int(rng.integers(frame_count))}, set(rng.integers(frame_count, size=4).tolist())]
    all_indices = set().union(*selections)
    expected = {frame.index: zlib.crc32(frame.image) for frame in read_frames(path) if frame.index in all_indices}
    for indices in selections:
        actual = {frame.index: zlib.crc32(frame.image) for frame in read_frames(path, indices)}
        if actual != {index: expected[index] for index in indices & expected.keys()}:
            mismatches.append(path)
print(*mismatches, f"{len(set(mismatches))} of {len(videos)} videos differ", sep="\n")
sys.exit(bool(mismatches))
