"""The generators' datasets: pairs of frames of one identity, with their cached reconstructions."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset

from forgery.data.cache.prepare import CropDataset
from forgery.data.sample.rendering import sample_smooth_noise
from forgery.data.sampling import SampleRequest
from forgery.faces.guidance import Guidance
from forgery.faces.reconstruct import ReconstructedFace, Reconstructor
from forgery.faces.warp import compute_outline_flow
from forgery.generation.evaluation.likeness import PAIR_GROUPS
from forgery.generation.face_cache import FaceCache
from forgery.generation.inputs import (
    ImageInputs,
    build_abm_inputs,
    build_blender_inputs,
    build_vfrn_inputs,
    to_tensors,
)

OTHER_IDENTITY_SUFFIX = "_from_another_person"


class IdentityIndex:
    """An index of the manifest's rows by identity."""

    def __init__(self, manifest: pd.DataFrame) -> None:
        self.identities = manifest.groupby(["dataset", "person"]).ngroup().to_numpy()
        self.sorted_rows = np.argsort(self.identities, kind="stable")
        self.offsets = np.r_[0, np.bincount(self.identities).cumsum()]

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    def get_rows(self, identity: int) -> np.ndarray:
        return self.sorted_rows[self.offsets[identity] : self.offsets[identity + 1]]

    def get_other_rows(self, row: int) -> np.ndarray:
        """Return the rows of the same identity as `row`, without `row`."""
        rows = self.get_rows(self.identities[row])
        return rows[rows != row]

    def sample_other_identity(self, row: int, rng: np.random.Generator) -> int:
        return int(rng.choice(self.get_rows((self.identities[row] + rng.integers(1, self.count)) % self.count)))


class PairDataset(Dataset[dict[str, Tensor]]):
    def __init__(self, data: CropDataset, reconstructor: Reconstructor, is_training: bool) -> None:
        self.crops = data.open_crops()
        self.face_cache = FaceCache(data, reconstructor)
        self.identity_index = IdentityIndex(data.manifest)
        self.reconstructor = reconstructor
        self.is_training = is_training

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, request: SampleRequest) -> dict[str, Tensor]:
        tensors = to_tensors(self.build_images(request.row, np.random.default_rng(request.seed)))
        if self.is_training:  # float16 halves the bytes that the loader transfers
            tensors = {name: tensor.half() for name, tensor in tensors.items()}
        return tensors | {"row": torch.tensor(request.row)}

    def build_images(self, row: int, rng: np.random.Generator) -> ImageInputs:
        raise NotImplementedError

    def read_face(self, row: int) -> ReconstructedFace:
        return self.face_cache.read_face(row)

    def load_faces(self, rows: list[int], rng: np.random.Generator) -> list[ReconstructedFace]:
        """Return the faces of `rows`. In training, all get the same random flip and colour gains.

        This simulates a new identity, whose colour the network can only infer from the source.
        """
        faces = list(map(self.read_face, rows))
        if not self.is_training:
            return faces
        gains = np.diag(sample_colour_gains(rng, 0.6))
        images = (cv2.threshold(cv2.transform(face.image, gains), 1, 1, cv2.THRESH_TRUNC)[1] for face in faces)
        faces = [replace(face, image=image) for face, image in zip(faces, images, strict=True)]
        return [face.flip_horizontally() for face in faces] if rng.random() < 0.5 else faces

    def sample_pair(self, row: int, rng: np.random.Generator, candidate_count: int) -> list[ReconstructedFace]:
        """Return [source, target] for `row`. The source is the nearest in pose of `candidate_count` frames."""
        other_rows = self.identity_index.get_other_rows(row)
        candidates = [int(rng.choice(other_rows)) for _ in range(candidate_count)]
        return self.load_faces([self.crops.find_nearest_pose(row, candidates), row], rng)


def sample_colour_gains(rng: np.random.Generator, strength: float) -> np.ndarray:
    """Sample RGB gains like those between two skin tones, which differ mostly in brightness."""
    return np.exp(strength * (rng.uniform(-0.7, 0.3) + rng.normal(0, 0.08, 3))).astype(np.float32)


class VfrnDataset(PairDataset):
    def __init__(
        self, data: CropDataset, reconstructor: Reconstructor, is_training: bool, guidance: Guidance, warp: bool
    ) -> None:
        super().__init__(data, reconstructor, is_training)
        self.guidance, self.warp = guidance, warp
        self.yaws = self.face_cache.read_yaws()

    def build_images(self, row: int, rng: np.random.Generator) -> ImageInputs:
        # Half of the training pairs have similar poses, as most inference pairs do.
        source, target = self.sample_pair(row, rng, 6 if self.is_training and rng.random() < 0.5 else 1)
        images = build_vfrn_inputs(self.reconstructor, source, target, self.guidance, self.warp)
        return images | {"target": target.masked_image, "segments": target.rendering.segments}


class VfrnEvaluationDataset(VfrnDataset):
    """A dataset that pairs each target with a random source, a source per `PAIR_GROUPS` entry, and another identity.

    The keys of a source's inputs end in its group's suffix. If the target has no source in that group, they hold the
    random source, and `has_source` is False.
    """

    def __getitem__(self, request: SampleRequest) -> dict[str, Tensor]:
        row, rng = request.row, np.random.default_rng(request.seed)
        target, other_rows = self.read_face(row), self.identity_index.get_other_rows(row)
        source_rows = {"": int(rng.choice(other_rows))}
        if self.identity_index.count > 1:
            source_rows[OTHER_IDENTITY_SUFFIX] = self.identity_index.sample_other_identity(row, rng)
        for group in PAIR_GROUPS:
            candidates = other_rows[group.select_sources(self.yaws[other_rows], self.yaws[row])]
            source_rows[group.suffix] = int(rng.choice(candidates)) if len(candidates) else -1
        inputs_by_row = {
            source_row: self._build_source_inputs(source_row, target) for source_row in {*source_rows.values()} - {-1}
        }
        inputs_by_row[-1] = inputs_by_row[source_rows[""]] | {"has_source": torch.tensor(False)}
        rendering = target.rendering
        images = {"guide": rendering.get_guide(self.guidance), "mask": rendering.mask, "segments": rendering.segments}
        sample = to_tensors(images | {"target": target.masked_image})
        for suffix, source_row in source_rows.items():
            sample |= {name + suffix: value for name, value in inputs_by_row[source_row].items()}
        return sample | {
            "target_landmarks": torch.tensor(rendering.landmarks),
            "person": torch.tensor(self.identity_index.identities[row]),
            "row": torch.tensor(row),
        }

    def _build_source_inputs(self, source_row: int, target: ReconstructedFace) -> dict[str, Tensor]:
        source = self.read_face(source_row)
        images = build_vfrn_inputs(self.reconstructor, source, target, self.guidance, self.warp)
        del images["guide"], images["mask"]
        return to_tensors(images | {"source_image": self.crops[source_row].image / np.float32(255)}) | {
            "source_landmarks": torch.tensor(source.rendering.landmarks),
            "has_source": torch.tensor(True),
        }


class AbmDataset(PairDataset):
    """The dataset that trains ABM.

    The input is the target with perturbed colour and illumination, or ABM would learn the identity function.
    """

    def build_images(self, row: int, rng: np.random.Generator) -> ImageInputs:
        [target] = self.load_faces([row], rng)
        size = len(target.image)
        illumination = np.exp(
            0.2 * sample_smooth_noise(rng, int(rng.integers(3, 7)), size, 1) + 0.03 * sample_smooth_noise(rng, 4, size)
        )
        perturbed = (
            target.masked_image ** np.exp(rng.normal(0, 0.15)) * sample_colour_gains(rng, 0.5) * illumination
        ).clip(0, 1)
        return build_abm_inputs(perturbed, target) | {
            "target": target.masked_image,
            "facial_components": target.rendering.facial_components,
        }


class BlenderDataset(PairDataset):
    def __init__(self, data: CropDataset, reconstructor: Reconstructor, is_training: bool, warp: bool) -> None:
        super().__init__(data, reconstructor, is_training)
        self.warp = warp

    def read_face(self, row: int) -> ReconstructedFace:
        """Return the face of `row` with its background, which the cache omits."""
        return replace(super().read_face(row), image=self.crops[row].image / np.float32(255))

    def build_images(self, row: int, rng: np.random.Generator) -> ImageInputs:
        # One side of a head does not predict the opposite side, so distant poses would train the network to blur.
        source, target = self.sample_pair(row, rng, 8)
        # A reenactment keeps scale and translation, so align the source to those of the target.
        source_pose, target_pose = source.parameters.pose, target.parameters.pose
        size = len(source.image)
        scale_ratio = target_pose.scale / source_pose.scale
        matrix = np.c_[
            scale_ratio * np.eye(2), (target_pose.translation - 0.5) - scale_ratio * (source_pose.translation - 0.5)
        ]
        image = cv2.warpAffine(source.image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
        aligned_parameters = replace(
            source.parameters, pose=replace(source_pose, scale=target_pose.scale, translation=target_pose.translation)
        )
        source = self.reconstructor.build_face(image, aligned_parameters)
        flow = compute_outline_flow(source.rendering.mask, target.rendering.mask) if self.warp else None
        return build_blender_inputs(source, target.masked_image, target.rendering, flow) | {"target": target.image}
