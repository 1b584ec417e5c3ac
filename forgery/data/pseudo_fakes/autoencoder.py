"""Reconstruction by Stable Diffusion's VAE, which decodes the frames of many lip-sync and talking-head tools.

Each crop has one reconstruction, cached on disk under the hash of its pixels. A CPU computes it on first use.
`cache_reconstructions` computes them in batches beforehand, for a GPU.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import batched, chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import torch
from filelock import FileLock

from forgery.data.cache.shards import CropReader
from forgery.devices import has_bf16
from forgery.environment import CPU_COUNT
from forgery.errors import UserError
from forgery.media.images import from_png, to_png
from forgery.storage.files import get_cache_directory, write_atomically

logger = logging.getLogger(__name__)

REPOSITORY, REVISION = "stabilityai/sd-vae-ft-mse", "31f26fdeee1355a5c34592e401dd41e45d25a493"
FILE_NAMES = ("config.json", "diffusion_pytorch_model.safetensors")
ENCODED_SIZES = (112, 136, 160, 208, 256)  # pixels, in multiples of the VAE's stride of 8
MAX_LATENT_NOISE_STD = 0.4  # latent noise models a generator's prediction error
CHUNK_SIZE, BATCH_SIZE = 1024, 32  # the crops held in memory, and those in one forward pass
MEAN_FILE_SIZE = 55_000  # bytes, of a PNG at the `ENCODED_SIZES`


class ReconstructionRequest(NamedTuple):
    image: np.ndarray
    cache_path: Path
    seed: int

    @classmethod
    def from_image(cls, image: np.ndarray) -> Self:
        digest = hashlib.sha256(image.tobytes()).hexdigest()[:32]
        return cls(image, get_cache_directory() / "reconstructions" / digest[:2] / f"{digest}.png", int(digest, 16))

    @property
    def is_cached(self) -> bool:
        return self.cache_path.is_file() and self.cache_path.stat().st_size > 0  # a crash can leave an empty file

    @property
    def encoded_size(self) -> int:
        return ENCODED_SIZES[self.seed % len(ENCODED_SIZES)]


def reconstruct_with_vae(image: np.ndarray) -> np.ndarray:
    """Return the reconstruction of `image`. Its pixels seed the encoded size and the latent noise."""
    request = ReconstructionRequest.from_image(image)
    reconstruction = from_png(request.cache_path.read_bytes()) if request.is_cached else None
    if reconstruction is None:  # the file is missing, or fails its checksum
        [reconstruction] = _reconstruct_batch(_get_autoencoder(torch.device("cpu")), [request])
        _write_reconstruction(request, reconstruction)
    return cv2.resize(reconstruction, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def log_cache_size(image_count: int) -> None:
    message = "VAE reconstructions of %d crops are cached in %s. They take about %.1f GB."
    logger.info(message, image_count, get_cache_directory(), image_count * MEAN_FILE_SIZE / 1e9)


def cache_reconstructions(crops: CropReader, device: torch.device, rank: int = 0, world_size: int = 1) -> None:
    """Compute the missing reconstructions of this `rank`'s share of `crops` on `device`. Concurrent runs wait."""

    def list_missing_requests(row: int) -> list[ReconstructionRequest]:
        requests = [ReconstructionRequest.from_image(frame.image) for frame in crops.read_clip(row).split_frames()]
        return [request for request in requests if not request.is_cached]

    with FileLock(get_cache_directory() / f".reconstructions-{rank}.lock"), ThreadPoolExecutor(CPU_COUNT) as pool:
        for chunk in batched(range(rank, len(crops), world_size), CHUNK_SIZE):
            requests_by_size = defaultdict(list)
            for request in chain.from_iterable(pool.map(list_missing_requests, chunk)):
                requests_by_size[request.encoded_size].append(request)
            writes = [
                pool.map(_write_reconstruction, batch, _reconstruct_batch(_get_autoencoder(device), batch))
                for requests in requests_by_size.values()
                for batch in batched(requests, BATCH_SIZE)
            ]
            list(chain.from_iterable(writes))  # raises the first error
    _get_autoencoder.cache_clear()  # releases the device's memory


@torch.inference_mode()
def _reconstruct_batch(model: Any, requests: Sequence[ReconstructionRequest]) -> np.ndarray:
    """Return the reconstructions of `requests`, which must have the same `encoded_size`."""
    size = requests[0].encoded_size
    interpolation = cv2.INTER_AREA if size < len(requests[0].image) else cv2.INTER_CUBIC
    images = np.stack([cv2.resize(request.image, (size, size), interpolation=interpolation) for request in requests])
    inputs = torch.from_numpy(images).to(model.device).permute(0, 3, 1, 2) / 127.5 - 1
    latents = model.encode(inputs.to(model.dtype)).latent_dist.mean
    rngs = [np.random.default_rng(request.seed) for request in requests]
    noise = np.stack([rng.normal(0, rng.uniform(0, MAX_LATENT_NOISE_STD), latents.shape[1:]) for rng in rngs])
    decoded = (model.decode(latents + torch.from_numpy(noise).to(latents)).sample.float() + 1) * 127.5
    return decoded.permute(0, 2, 3, 1).round().clamp(0, 255).byte().contiguous().cpu().numpy()


def _write_reconstruction(request: ReconstructionRequest, reconstruction: np.ndarray) -> None:
    with write_atomically(request.cache_path) as partial_path:
        partial_path.write_bytes(to_png(reconstruction))


@cache
def _get_autoencoder(device: torch.device) -> Any:
    dtype = torch.float16 if device.type == "cuda" else torch.bfloat16 if has_bf16(on_gpu=False) else torch.float32
    # diffusers' own `to` logs a spurious warning.
    return torch.nn.Module.to(_load_autoencoder(), device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _load_autoencoder() -> Any:
    import httpx2
    from diffusers import AutoencoderKL  # imported lazily, because the import takes seconds
    from huggingface_hub import hf_hub_download

    try:  # diffusers' own download passes an argument that huggingface_hub has deprecated
        config_path, _ = (hf_hub_download(REPOSITORY, name, revision=REVISION) for name in FILE_NAMES)
    except (OSError, httpx2.HTTPError) as error:
        raise UserError(f"Could not download {REPOSITORY}. Set pseudo_fakes=video to train without it.") from error
    with torch.random.fork_rng([]):
        return AutoencoderKL.from_pretrained(Path(config_path).parent, low_cpu_mem_usage=False)
