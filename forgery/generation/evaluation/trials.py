"""Swap and reenactment trials between unseen identities."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from forgery.data.cache.prepare import CropDataset
from forgery.errors import UserError
from forgery.evaluation import synthesis
from forgery.faces.reconstruct import ReconstructedFace
from forgery.faces.warp import warp_face
from forgery.generation.inference.pipeline import Pipeline, build_motions
from forgery.generation.inputs import to_uint8
from forgery.generation.pairs import IdentityIndex

MAX_YAW_DEGREES = 55  # up to three-quarter views


@dataclass(frozen=True)
class TrialImage:
    """A uint8 crop with the expected landmarks and yaw of its face."""

    image: np.ndarray
    landmarks: np.ndarray
    yaw: float

    @classmethod
    def from_face(cls, face: ReconstructedFace) -> "TrialImage":
        return cls(to_uint8(face.image), face.rendering.landmarks, face.parameters.pose.yaw)


@dataclass(frozen=True)
class Trial:
    source_identity: int
    source: TrialImage
    target: TrialImage
    result: TrialImage
    edits: dict[str, TrialImage]
    metrics: dict[str, float]


def run_trials(pipeline: Pipeline, data: CropDataset, task: str, blend: str, pair_count: int, seed: int) -> list[Trial]:
    trials = []
    for source_identity, source, target in _sample_pairs(pipeline, data, pair_count, np.random.default_rng(seed)):
        if task == "swap":
            trials.append(_run_swap_trial(pipeline, source_identity, source, target, blend))
        else:
            trials.append(_run_reenactment_trial(pipeline, source_identity, source, target))
    if not trials:
        raise UserError(
            f"task={task} found no valid pair: the test split requires two unseen identities "
            f"with a yaw of at most {MAX_YAW_DEGREES} degrees. Got 0 of the {pair_count} requested pairs."
        )
    return trials


def _sample_pairs(
    pipeline: Pipeline, data: CropDataset, pair_count: int, rng: np.random.Generator
) -> Iterator[tuple[int, ReconstructedFace, ReconstructedFace]]:
    identity_index = IdentityIndex(data.manifest)
    crops = data.open_crops()
    yielded_count = 0
    for row in rng.integers(len(crops), size=20 * pair_count if identity_index.count > 1 else 0):
        crop_pair = [crops[row], crops[identity_index.sample_other_identity(row, rng)]]
        source, target = (pipeline.reconstructor([crop.image], [crop.landmarks])[0] for crop in crop_pair)
        if max(abs(face.parameters.pose.yaw) for face in (source, target)) <= MAX_YAW_DEGREES:
            yield identity_index.identities[row], source, target
            if (yielded_count := yielded_count + 1) == pair_count:
                return


def _run_swap_trial(
    pipeline: Pipeline, source_identity: int, source: ReconstructedFace, target: ReconstructedFace, blend: str
) -> Trial:
    [swap] = pipeline.prepare_swaps([source], [target])
    [recoloured] = pipeline.recolour_faces([swap], blend)
    forged = pipeline.postprocess_swap(swap, recoloured, blend)
    reshaped_target = swap.target.image
    skin, components = swap.target.rendering.skin, swap.target.rendering.facial_components
    warped = warp_face(pipeline.reconstructor.model, source, swap.target.parameters)[..., :3]
    metrics = {
        "skin_colour_error": synthesis.compute_skin_colour_error(recoloured, reshaped_target, skin),
        "skin_colour_error_of_pasting": synthesis.compute_skin_colour_error(swap.face, reshaped_target, skin),
        "organ_distance_to_source": synthesis.compute_component_distance(recoloured, warped, components, skin),
        "organ_distance_to_target": synthesis.compute_component_distance(recoloured, reshaped_target, components, skin),
    }
    result = TrialImage(
        forged.composite_onto_crop(target)[0], swap.target.rendering.landmarks, target.parameters.pose.yaw
    )
    return Trial(source_identity, TrialImage.from_face(source), TrialImage.from_face(target), result, {}, metrics)


def _run_reenactment_trial(
    pipeline: Pipeline, source_identity: int, source: ReconstructedFace, target: ReconstructedFace
) -> Trial:
    motions = build_motions(source, target)
    forged_crops = pipeline.reenact_faces([source] * len(motions), list(motions.values()))
    results = {
        name: TrialImage(
            forged.composite_onto_crop(source)[0], pipeline.reconstructor.model.project_landmarks(face), face.pose.yaw
        )
        for (name, (face, _)), forged in zip(motions.items(), forged_crops, strict=True)
    }
    return Trial(
        source_identity,
        TrialImage.from_face(source),
        TrialImage.from_face(target),
        results.pop("reenactment"),
        results,
        {},
    )
