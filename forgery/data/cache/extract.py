"""Extraction of face crops and masks from one listed image or video."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from forgery.data.splits.duplicates import compute_perceptual_hash
from forgery.errors import UnreadableError
from forgery.faces import boxes
from forgery.faces.align import estimate_roll, extract_five_points
from forgery.faces.crop import CropConfig, crop_image, to_crop_coordinates
from forgery.faces.detect import Detection
from forgery.faces.locate import FaceLocator
from forgery.faces.track import Tracker
from forgery.formats import FrameSampling
from forgery.media import images, video
from forgery.media.clips import build_clips, collect_frame_indices, group_into_clips, to_frame_clips
from forgery.media.files import is_video
from forgery.storage.files import compute_content_digest

MAX_TRIMMED_PIXELS = 64  # forgery tools trim frames to a multiple of 16 or 32
MAX_CHANGED_FRACTION = 0.25  # if more of a frame differs, the pair is misaligned


class AnnotatedFrame(NamedTuple):
    """A frame with its aligned source image and its mask, where known."""

    frame_index: int
    image: np.ndarray
    source: np.ndarray | None
    mask: np.ndarray | None


class LocatedFace(NamedTuple):
    box: np.ndarray
    landmarks: np.ndarray  # (frames, 68, 2)
    window: np.ndarray
    roll: float


@dataclass
class Extraction:
    crops: list[dict[str, Any]]  # rows of a shard
    faceless_frame_count: int
    damaged_frame_count: int


def extract_crops(item: Any, locator: FaceLocator, frames: int | None, sampling: FrameSampling = "time") -> Extraction:
    """Crop the selected face track of `item`, a listing row whose `face` is a `FaceSelection`.

    For a real, select the face that its fake modifies; otherwise the two classes would show different identities.
    """
    tracker = Tracker()
    clip_count, has_multiple_faces = 0, False
    tracks: dict[int, list[dict[str, Any]]] = defaultdict(list)
    changed_fractions: dict[int, float] = defaultdict(float)
    boxes_by_frame: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)  # (track, box) pairs
    areas: dict[int, float] = defaultdict(float)
    if locator.crop_config.is_clip and not is_video(item.path):
        raise UnreadableError(f"{item.path}: is a still image, but input=clip requires a video")
    damaged_packets: list[int] = []

    def record_damage(position: int) -> None:
        if sampling == "index":
            raise UnreadableError(f"{item.path}: not a readable video (packet {position} could not be decoded)")
        damaged_packets.append(position)

    clips = (
        _read_video_clips(item, frames, locator.crop_config, sampling, record_damage)
        if is_video(item.path)
        else [[_read_annotated_image(item)]]
    )
    file_columns = _compute_file_columns(Path(item.path))
    uses_opencv_resize = item.cropped and item.face == "largest" and sampling == "time"
    for clip in clips:
        annotated_frame, faces = clip[len(clip) // 2], _locate_faces(item, clip, locator)
        clip_count += 1
        has_multiple_faces |= len(faces) > 1
        frame_columns = file_columns | _compute_frame_columns(annotated_frame)
        for track, face in zip(tracker([face.box for face in faces]), faces, strict=True):
            tracks[track].append(
                frame_columns | _encode_crop_columns(clip, face, locator.crop_config.size, uses_opencv_resize)
            )
            boxes_by_frame[annotated_frame.frame_index].append((track, face.box))
            changed_fractions[track] += (
                _measure_changed_fraction(annotated_frame, face.box) if item.face == "forged" else 0
            )
            areas[track] += boxes.compute_area(face.box)
    if damaged_packets and not clip_count:
        raise UnreadableError(f"{item.path}: not a readable video (none of the sampled frames could be decoded)")
    if has_multiple_faces and item.forgery and item.face == "forged":
        changed_fractions |= _measure_change_by_track(item, boxes_by_frame)
    ranked_tracks = sorted(tracks, key=lambda track: (changed_fractions[track], areas[track]), reverse=True)
    # Tracks of a single face, split by a scene cut, are merged unless only some of them are forged.
    selected_tracks = (
        ranked_tracks[:1]
        if has_multiple_faces
        else [track for track in ranked_tracks if changed_fractions[track] or not changed_fractions[ranked_tracks[0]]]
    )
    crops = sorted((row for track in selected_tracks for row in tracks[track]), key=lambda row: row["frame"])
    return Extraction(crops, clip_count - len(crops), len(damaged_packets))


def _measure_change_by_track(item: Any, boxes_by_frame: dict[int, list[tuple[int, np.ndarray]]]) -> dict[int, float]:
    """Return, per track, the summed fraction of its boxes that differs between `item` and `item.forgery`."""
    changed_fractions: dict[int, float] = defaultdict(float)
    indices = sorted(boxes_by_frame)
    with suppress(UnreadableError):  # reported when the fake itself is extracted
        for index, real, fake in zip(
            indices, _read_images(item.path, indices), _read_images(item.forgery, indices), strict=False
        ):
            if real is None or fake is None:
                continue
            for track, box in boxes_by_frame[index]:
                changed_fractions[track] += _measure_changed_fraction(
                    AnnotatedFrame(index, real, align_to_image(fake, real), None), box
                )
    return changed_fractions


def _read_images(
    path: str, indices: list[int], on_damage: video.DamageCallback | None = None
) -> Iterator[np.ndarray | None]:
    """Yield an image for each of `indices`, or None if the frame is damaged or absent. A still image is the first."""
    if is_video(path):
        frames = video.read_frames(path, indices, on_damage)
    else:
        frames = iter([video.Frame(indices[0], 0, images.read_image(path))] if path else [])
    frame = None
    for index in indices:
        if frame is None or frame.index < index:
            frame = next(frames, None)
        yield frame.image if frame and frame.index == index else None


def _read_annotated_image(item: Any) -> AnnotatedFrame:
    source = images.read_image(item.source) if item.source else None
    mask = images.read_mask_image(item.mask, item.path) if item.mask else None
    return _annotate_frame(item, 0, images.read_image(item.path), source, mask)


def _read_video_clips(
    item: Any, frames: int | None, crop_config: CropConfig, sampling: FrameSampling, on_damage: video.DamageCallback
) -> Iterator[list[AnnotatedFrame]]:
    """Yield the clips of `item`. Fake, source and mask are paired by frame index, as their timing may differ."""
    info = video.probe_video(item.path, use_timestamps=sampling == "time")
    if item.source and item.face == "forged":
        info = info.limit_frame_count(video.probe_video(item.source, use_timestamps=sampling == "time").frame_count)
    centre_ticks = video.select_ticks(info, frames and math.ceil(frames / crop_config.frames))
    tick_clips = build_clips(centre_ticks, info.tick_count, crop_config.frames, crop_config.stride)
    if not (clips := to_frame_clips(tick_clips, info)):
        raise UnreadableError(
            f"{item.path}: is shorter than a clip (frame_count={info.frame_count}, "
            f"clip length={crop_config.frames}, stride={crop_config.stride})"
        )
    indices = collect_frame_indices(clips)
    image_streams = (_read_images(path, indices, on_damage) for path in (item.path, item.source, item.mask))
    indexed_frames = (
        (index, _annotate_frame(item, index, image, source, mask))
        for index, image, source, mask in zip(indices, *image_streams, strict=True)
        if image is not None
    )
    return group_into_clips(indexed_frames, clips)


def _annotate_frame(
    item: Any, index: int, image: np.ndarray, source: np.ndarray | None, mask: np.ndarray | None
) -> AnnotatedFrame:
    if mask is not None and source is not None and mask.shape == source.shape and _is_trimmed(mask, image):
        mask = _centre_crop_or_pad(mask, image)
    source = None if source is None else align_to_image(source, image)
    if mask is not None:
        mask = images.binarise_mask(mask, 1 if item.mask_rule == "shaded" else 25, image.shape)
    elif source is not None and item.mask_rule == "difference":
        mask = images.compute_difference_mask(image, source)
    return AnnotatedFrame(index, image, source, mask)


def align_to_image(image: np.ndarray, reference: np.ndarray) -> np.ndarray | None:
    """Resize or centre-crop `image` onto the pixel grid of `reference`, as forgery tools do; None if neither fits."""
    if image.shape == reference.shape:
        return image
    candidates = [cv2.resize(image, reference.shape[1::-1], interpolation=cv2.INTER_AREA)]
    if _is_trimmed(image, reference):
        candidates.append(_centre_crop_or_pad(image, reference))
    best = min(candidates, key=lambda candidate: cv2.norm(candidate, reference, cv2.NORM_L1))
    return best if images.compute_difference_mask(best, reference).mean() < MAX_CHANGED_FRACTION else None


def _is_trimmed(image: np.ndarray, reference: np.ndarray) -> bool:
    return bool(np.abs(np.subtract(image.shape, reference.shape)).max() <= MAX_TRIMMED_PIXELS)


def _centre_crop_or_pad(image: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Crop or pad `image` symmetrically to the size of `reference`."""
    left, top = np.subtract(image.shape[1::-1], reference.shape[1::-1]) // 2
    translation = np.array([[1.0, 0, -left], [0, 1, -top]])
    return cv2.warpAffine(
        image, translation, reference.shape[1::-1], flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )


def _locate_faces(item: Any, clip: list[AnnotatedFrame], locator: FaceLocator) -> list[LocatedFace]:
    """Locate the faces in the middle frame of `clip`. All frames use that window, so the crop does not jitter."""
    annotated_frame = clip[len(clip) // 2]
    frame_box = np.array([0, 0, *annotated_frame.image.shape[1::-1]], float)
    if item.landmarks:
        points = np.load(item.landmarks, allow_pickle=False)
        box, is_precropped = boxes.estimate_face_box(points), locator.crop_config.landmarks == "none"
        five_points = extract_five_points(points)
        detection = Detection(
            box, five_points, roll=estimate_roll(five_points) if locator.crop_config.is_aligned else 0
        )
        return [
            LocatedFace(
                box,
                points[None],
                *((frame_box, 0) if is_precropped else locator.compute_crop_window(detection, points)),
            )
        ]
    is_guided = item.face == "forged"
    references = [frame.source if is_guided and frame.source is not None else frame.image for frame in clip]
    reference = references[len(clip) // 2]
    detections = locator.detect_faces(reference)[: 1 if item.face == "largest" else None]
    has_mask = is_guided and annotated_frame.mask is not None and annotated_frame.mask.any()
    if has_mask and not any(_measure_changed_fraction(annotated_frame, face.box) for face in detections):
        detections = locator.detect_faces(reference, exhaustive=True)  # the forged face may be a small one
    if item.cropped:  # a pre-cropped image has a face at its centre
        central_box = boxes.create_square(boxes.compute_centre(frame_box), boxes.compute_longer_side(frame_box) / 1.5)
        detections = detections[:1] or [Detection(central_box, np.full((5, 2), np.nan))]
    if locator.crop_config.is_clip:
        detections = [
            face
            for face in detections
            if locator.is_present_throughout_clip(face, reference, [references[0], references[-1]])
        ]
    landmarks = [np.array([locator.predict_landmarks(image, face) for image in references]) for face in detections]
    is_precropped = item.cropped and item.face == "largest"
    return [
        LocatedFace(
            face.box,
            points,
            *((frame_box, 0) if is_precropped else locator.compute_crop_window(face, points[len(clip) // 2])),
        )
        for face, points in zip(detections, landmarks, strict=True)
    ]


def _measure_changed_fraction(annotated_frame: AnnotatedFrame, box: np.ndarray) -> float:
    """Return the fraction of `box` that the mask covers or, without a mask, that differs from the source."""
    left, top, right, bottom = box.clip(min=0).astype(int)
    window = np.s_[top:bottom, left:right]
    if not annotated_frame.image[window].size:
        return 0
    if annotated_frame.mask is not None:
        return float(annotated_frame.mask[window].mean())
    if annotated_frame.source is None:
        return 0
    return float(images.compute_difference_mask(annotated_frame.image[window], annotated_frame.source[window]).mean())


def _encode_crop_columns(
    clip: list[AnnotatedFrame], face: LocatedFace, size: int, uses_opencv_resize: bool
) -> dict[str, Any]:
    """Encode the crop's shard columns.

    With `uses_opencv_resize`, each whole image is resized without antialiasing, as DeepfakeBench's loader does.
    """
    crop_arguments = face.window, size, face.roll
    crops = [
        cv2.resize(annotated_frame.image, (size, size), interpolation=cv2.INTER_CUBIC)
        if uses_opencv_resize
        else crop_image(annotated_frame.image, *crop_arguments)
        for annotated_frame in clip
    ]
    masks = [
        crop_image(annotated_frame.mask.view(np.uint8) * np.uint8(255), *crop_arguments)
        for annotated_frame in clip
        if annotated_frame.mask is not None
    ]
    mask = np.vstack(masks) if len(masks) == len(clip) else None
    return {
        "image": images.to_png(np.vstack(crops)),
        # An empty mask on a fake is stored as unknown, not as all-real.
        "mask": images.to_png(mask) if mask is not None and mask.any() else None,
        "landmarks": to_crop_coordinates(face.landmarks, *crop_arguments).astype(np.float32).tobytes(),
    }


def _compute_file_columns(path: Path) -> dict[str, Any]:
    encoding, quantiser = (path.suffix.lower(), 0.0) if is_video(path) else images.probe_encoding(path)
    return {"digest": compute_content_digest(path), "encoding": encoding, "quantiser": quantiser}


def _compute_frame_columns(annotated_frame: AnnotatedFrame) -> dict[str, Any]:
    """Return the shard columns of `annotated_frame` that the dataset audit uses."""
    thumbnail = cv2.cvtColor(images.downscale_image(annotated_frame.image, (64, 64)), cv2.COLOR_RGB2GRAY)
    corners = np.stack([thumbnail[:8, :8], thumbnail[:8, -8:], thumbnail[-8:, :8], thumbnail[-8:, -8:]])
    height, width = annotated_frame.image.shape[:2]
    return {
        "frame": annotated_frame.frame_index,
        "width": width,
        "height": height,
        "fingerprint": compute_perceptual_hash(thumbnail),
        "corners": corners.tobytes(),
    }
