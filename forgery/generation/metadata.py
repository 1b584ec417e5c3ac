"""The metadata stored in a generator's checkpoint."""

from typing import Any

from torch import nn

from forgery.checkpoints.metadata import CheckpointMetadata, FrozenModel
from forgery.faces.reconstruct import Reconstructor
from forgery.generation.networks import NETWORKS


class PostprocessConfig(FrozenModel):
    """The post-processing steps after VFRN, which are not in the paper. conf/config.yaml documents each."""

    source_shape: bool = False
    source_texture: bool = False
    real_openings: bool = False


class GeneratorMetadata(CheckpointMetadata):
    network: dict[str, Any]  # the keyword arguments of the task's network
    face_model: str
    coarse_share: float = 0  # the fraction of VFRN's steps that train the coarse generator
    max_yaw: float | None = None  # faces beyond this yaw, in degrees, are excluded from VFRN's training and tests
    finishing: PostprocessConfig = PostprocessConfig()

    @classmethod
    def migrate_fields(cls, stored: dict[str, Any], version: int) -> dict[str, Any]:
        stored = super().migrate_fields(stored, version)
        if version < 3 and stored["task"] == "vfrn":  # these fields were derived from `warp` and `landmarks`
            warp = stored["network"]["warp"]
            stored["network"] = stored["network"] | {"warp": bool(warp), "corrects_warp": warp is True}
            stored["finishing"] = dict.fromkeys(["source_shape", "source_texture"], warp is True)
            stored["finishing"]["real_openings"] = stored["crop"]["landmarks"] == "mediapipe"
        if stored["task"] == "vfrn":  # the values from before these were configurable
            stored["network"] = {"bottleneck": 4, "guide_octaves": 0} | stored["network"]
        return stored

    def build_network(self) -> nn.Module:
        return NETWORKS[self.task](**self.network)

    def build_reconstructor(self) -> Reconstructor:
        return Reconstructor(self.face_model, self.crop.has_precise_openings)
