"""The four applications of Fig. 1 on images and videos, as returned by `forgery.load_generators`."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from forgery.errors import UserError
from forgery.generation import BlendName
from forgery.generation.inference.pipeline import Motion, Pipeline, build_motions
from forgery.generation.inference.video import FrameFace, FrameTransform, VideoProcessor
from forgery.media.arrays import ImageInput
from forgery.media.files import get_mask_path, is_video
from forgery.media.images import write_image


@dataclass(frozen=True)
class ForgedImage:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    mask: np.ndarray  # (H, W) bool; pixels outside it are unchanged

    def save(self, path: str | Path) -> None:
        """Write the image to `path`, marked as synthetic, and its mask to NAME.mask.png."""
        write_image(Path(path), self.image, synthetic=True)
        write_image(get_mask_path(Path(path)), self.mask, synthetic=True)


@dataclass(frozen=True)
class ForgedVideo:
    """A video that is generated while it is saved, so that memory use is independent of its length."""

    video_processor: VideoProcessor
    input_path: Path
    transform_frame: FrameTransform
    fallback_image: np.ndarray | None
    face_index: int | None

    def save(self, path: str | Path) -> None:
        """Write the video to `path`, marked as synthetic, and its mask to NAME.mask.mp4."""
        self.video_processor.forge_video(
            self.input_path, self.transform_frame, Path(path), self.fallback_image, self.face_index
        )


Forgery = ForgedImage | ForgedVideo


class Generators:
    """The API for swapping, reenacting and editing faces.

    In every method, `face` is the 1-based index from the left of the face to modify. The default is the largest.
    """

    def __init__(self, directory: Path, device: str = "auto") -> None:
        self.pipeline = Pipeline(directory, device=device)
        self.video_processor = VideoProcessor(self.pipeline)

    def swap(
        self, source: ImageInput, target: ImageInput, blend: BlendName = "abm", face: int | None = None
    ) -> Forgery:
        """Return `target` with the face of `source`."""
        if blend not in get_args(BlendName):
            raise UserError(f"blend must be one of {', '.join(get_args(BlendName))}, but got {blend!r}.")
        source_face = self.video_processor.extract_face(source).reconstruction

        def transform_frame(frame_face: FrameFace) -> tuple[np.ndarray, np.ndarray]:
            return self.pipeline.swap_face(source_face, frame_face.reconstruction, blend).composite_onto_image(
                frame_face.image, frame_face.window, frame_face.roll
            )

        return self._forge_media(target, transform_frame, None, face)

    def reenact(self, source: ImageInput, driver: ImageInput, face: int | None = None) -> Forgery:
        """Return `source` with the pose and expression of `driver`."""
        source_face = self.video_processor.extract_face(source, face)

        def transform_frame(frame_face: FrameFace) -> tuple[np.ndarray, np.ndarray]:
            return self._apply_motion(
                source_face, build_motions(source_face.reconstruction, frame_face.reconstruction)["reenactment"]
            )

        return self._forge_media(driver, transform_frame, source_face.image, None)

    def edit(
        self,
        source: ImageInput,
        yaw: float | None = None,
        pitch: float | None = None,
        roll: float | None = None,
        expression_from: ImageInput | None = None,
        pose_from: ImageInput | None = None,
        face: int | None = None,
    ) -> Forgery:
        """Return `source` with a new pose or expression. Angles are in degrees.

        The first input that is a video is processed frame by frame. Each other input contributes one face.
        """
        angles = {
            name: angle for name, angle in {"yaw": yaw, "pitch": pitch, "roll": roll}.items() if angle is not None
        }
        optional_inputs = {"source": source, "expression": expression_from, "pose": pose_from}
        input_by_role = {role: media for role, media in optional_inputs.items() if media is not None}
        primary_role = next((role for role, media in input_by_role.items() if _is_video_path(media)), "source")
        face_index_by_role = {"source": face}
        static_faces = {
            role: self.video_processor.extract_face(media, face_index_by_role.get(role))
            for role, media in input_by_role.items()
            if role != primary_role
        }

        def transform_frame(frame_face: FrameFace) -> tuple[np.ndarray, np.ndarray]:
            face_by_role = static_faces | {primary_role: frame_face}
            parameters = face_by_role["source"].reconstruction.parameters
            driver = face_by_role["expression"].reconstruction if "expression" in face_by_role else None
            if driver:
                parameters = parameters.transfer_expression(driver.parameters)
            if "pose" in face_by_role:
                parameters = parameters.transfer_rotation(face_by_role["pose"].reconstruction.parameters)
            # `roll` is in image coordinates, so add the crop's rotation.
            crop_angles = {"roll": roll + np.degrees(face_by_role["source"].roll)} if roll is not None else {}
            return self._apply_motion(
                face_by_role["source"], Motion(parameters.replace_angles(**angles | crop_angles), driver)
            )

        fallback_image = static_faces["source"].image if "source" in static_faces else None
        return self._forge_media(
            input_by_role[primary_role], transform_frame, fallback_image, face_index_by_role.get(primary_role)
        )

    def _forge_media(
        self,
        media: ImageInput,
        transform_frame: FrameTransform,
        fallback_image: np.ndarray | None,
        face_index: int | None,
    ) -> Forgery:
        if isinstance(media, str | Path) and _is_video_path(media):
            return ForgedVideo(self.video_processor, Path(media), transform_frame, fallback_image, face_index)
        return ForgedImage(*transform_frame(self.video_processor.extract_face(media, face_index)))

    def _apply_motion(self, source: FrameFace, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        return self.pipeline.reenact_faces([source.reconstruction], [motion])[0].composite_onto_image(
            source.image, source.window, source.roll
        )


def _is_video_path(media: ImageInput) -> bool:
    return isinstance(media, str | Path) and is_video(media)
