"""Model files: downloaded from their upstream URLs, verified and cached, or read from FORGERY_ASSETS."""

import os
import pickle
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from forgery.errors import UserError
from forgery.storage.files import compute_sha256, get_cache_directory

HUB_URL_PATTERN = re.compile(r"https://huggingface.co/(?P<repo>.+)/resolve/(?P<revision>\w+)/(?P<file>.+)")
_MEDIAPIPE_URL = "https://storage.googleapis.com/mediapipe-assets"
_TDDFA_URL = "https://raw.githubusercontent.com/cleardusk/3DDFA_V2/1b6c67601abffc1e9f248b291708aef0e43b55ae"


@dataclass(frozen=True)
class Asset:
    url: str
    sha256: str

    def fetch(self) -> Path:
        name = self.url.rsplit("/", 1)[1].partition("?")[0]
        asset_directory = None if _get_mirror_url() else os.environ.get("FORGERY_ASSETS")
        if asset_directory and not Path(asset_directory, name).is_file():
            raise UserError(f"FORGERY_ASSETS={asset_directory} has no {name}. Download it from {self.url}")
        cache_path = get_cache_directory() / "models" / name
        if not asset_directory and cache_path.is_file() and compute_sha256(cache_path) == self.sha256:
            return cache_path
        path = Path(asset_directory, name) if asset_directory else self._download_file(cache_path)
        if (digest := compute_sha256(path)) != self.sha256:
            raise UserError(
                f"{path} is corrupt: expected SHA-256 {self.sha256}, got {digest}. Download it again from {self.url}"
            )
        return path

    def _download_file(self, cache_path: Path) -> Path:
        import httpx2
        import huggingface_hub
        import pooch

        url = f"{_get_mirror_url()}/{cache_path.name}" if _get_mirror_url() else self.url
        try:
            # The hub's client honours HF_ENDPOINT and HF_HUB_OFFLINE.
            if not _get_mirror_url() and (hub_match := HUB_URL_PATTERN.fullmatch(self.url)):
                repository, revision, name = hub_match.groups()
                download = partial(huggingface_hub.hf_hub_download, repository, name, revision=revision)
                path = Path(download())  # this may be a corrupt file in the hub's cache
                return path if compute_sha256(path) == self.sha256 else Path(download(force_download=True))
            return Path(pooch.retrieve(url, self.sha256, cache_path.name, cache_path.parent))
        except (OSError, ValueError, httpx2.HTTPError) as error:
            raise UserError(
                f"Could not download {url} ({type(error).__name__}). "
                "Put the file in a directory, and set FORGERY_ASSETS to that directory."
            ) from error


def _get_mirror_url() -> str:
    """Return FORGERY_ASSETS if it is an HTTP URL, or an empty string otherwise."""
    location = os.environ.get("FORGERY_ASSETS", "")
    return location.rstrip("/") if location.startswith(("http://", "https://")) else ""


YUNET = Asset(
    "https://huggingface.co/opencv/face_detection_yunet/resolve/3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
SFACE = Asset(
    "https://huggingface.co/opencv/face_recognition_sface/resolve/3d7082438a6e4551e840c9b2bb60b71e8da4b524/face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)
MOBILEFACENET = Asset(
    "https://raw.githubusercontent.com/foamliu/MobileFaceNet/a6cc9032a659b615f477833e1a70b5e7931bcccc/weights/MobileFaceNet.onnx",
    "b7120c095d60094f28a4a54ba6a8bf51b297a6273fb40ef6350dfec1f63d9507",
)
TDDFA_NETWORK = Asset(
    f"{_TDDFA_URL}/weights/mb05_120x120.pth", "f93ed7f1c4c0382b16d7c18480a5f67473c1917a47475a9823924f38aeb27280"
)
TDDFA_STATISTICS = Asset(
    f"{_TDDFA_URL}/configs/param_mean_std_62d_120x120.pkl",
    "090d7150f77cb66c29ddae21e4508fbde59123dcd1dea7facc24a7ed06d1c795",
)
FACE_MESH = Asset(
    f"{_MEDIAPIPE_URL}/face_landmark.tflite?generation=1676316347980492",
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
)
EYE_CONTOUR = Asset(
    f"{_MEDIAPIPE_URL}/iris_landmark.tflite?generation=1662065468653224",
    "d1744d2a09c25f501d39eba4faff47e53ecca8852c5ce19bce8eeac39357521f",
)


class _ArrayUnpickler(pickle.Unpickler):
    ALLOWED_GLOBALS = frozenset(
        [("numpy", "ndarray"), ("numpy", "dtype"), ("numpy._core.multiarray", "_reconstruct"), ("_codecs", "encode")]
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in self.ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it references {module}.{name}, but only NumPy arrays are allowed")
        return super().find_class(module, name)


def read_array_pickle(path: Path) -> Any:
    """Unpickle `path`, allowing only NumPy arrays so that no other code is executed."""
    try:
        with path.open("rb") as file:
            return _ArrayUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}") from error
