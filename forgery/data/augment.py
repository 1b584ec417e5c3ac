"""Augmentations that albumentations lacks."""

import string
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from forgery.data.albumentations import A
from forgery.media.codecs import apply_h264_compression, apply_jpeg_compression, apply_webp_compression

CODECS: list[tuple[Callable[..., np.ndarray], tuple[int, int]]] = [  # with quality or quantiser ranges
    (apply_jpeg_compression, (30, 96)),
    (apply_webp_compression, (10, 86)),
    (apply_h264_compression, (21, 44)),
]


class SeededTransform(A.ImageOnlyTransform):
    """A transform whose `apply` receives a `seed` and derives all of its randomness from it."""

    def get_params(self) -> dict[str, Any]:
        return {"seed": int(self.random_generator.integers(2**31))}


class Recompress(SeededTransform):
    """A simulation of a small face in a video: downscaling to one of `sides`, blur, noise, compression, upscaling."""

    def __init__(self, sides: tuple[int, int] = (64, 160), p: float = 1, moving: float = 0) -> None:
        """Encode the fraction `moving` of H.264 samples as inter frames, which adds motion-compensation blur."""
        super().__init__(p=p)
        self.sides, self.moving = sides, moving

    def apply(self, img: np.ndarray, seed: int, **params: Any) -> np.ndarray:
        rng = np.random.default_rng(seed)
        size = min(int(rng.uniform(*self.sides)), len(img)) // 2 * 2
        downscaled = cv2.resize(img, (size, size), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.5:
            downscaled = cv2.GaussianBlur(downscaled, (0, 0), rng.uniform(0.3, 1.1))
        if rng.random() < 0.15:
            noise = rng.uniform(1, 6) * rng.standard_normal((size, size, 1), np.float32)
            downscaled = (downscaled + noise).round().clip(0, 255).astype(np.uint8)
        if rng.random() < 0.9:
            codec, quality_range = CODECS[rng.choice(len(CODECS), p=[0.3, 0.3, 0.4])]
            if codec is apply_h264_compression and self.moving and rng.random() < self.moving:
                downscaled = apply_h264_compression(
                    downscaled, int(rng.integers(20, 38)), _synthesise_previous_frames(downscaled, rng)
                )
            else:
                downscaled = codec(downscaled, int(rng.integers(*quality_range)))
        return cv2.resize(downscaled, img.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _synthesise_previous_frames(image: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return three frames that converge on `image` along a smooth random motion field."""
    motion = cv2.resize(rng.normal(0, 0.006 * len(image), (4, 4, 2)).astype(np.float32), image.shape[1::-1])
    flags = cv2.INTER_CUBIC | cv2.WARP_RELATIVE_MAP
    return [
        cv2.remap(image, motion * frame_offset, None, flags, borderMode=cv2.BORDER_REFLECT)
        for frame_offset in (3, 2, 1)
    ]


class Retouch(SeededTransform):
    """A simulation of phone denoising or a beauty filter: edge-preserving smoothing, often followed by sharpening."""

    def apply(self, img: np.ndarray, seed: int, **params: Any) -> np.ndarray:
        rng = np.random.default_rng(seed)
        if rng.random() < 0.5:
            denoised = cv2.bilateralFilter(img, 0, rng.uniform(12, 40), rng.uniform(1, 3.5))
        else:
            denoised = cv2.fastNlMeansDenoising(img, None, rng.uniform(3, 8), 5, 9)
        sharpening = rng.uniform(0, 1) * (rng.random() < 0.6)
        return cv2.addWeighted(
            denoised, 1 + sharpening, cv2.GaussianBlur(denoised, (0, 0), rng.uniform(1, 2)), -sharpening, 0
        )


class Lettering(SeededTransform):
    """An overlay of a translucent watermark on the whole image, or an opaque caption on its lower half."""

    def apply(self, img: np.ndarray, seed: int, **params: Any) -> np.ndarray:
        rng, size = np.random.default_rng(seed), len(img)
        font_size = max(int(size * rng.uniform(0.05, 0.2)), 4)
        font, alphabet = ImageFont.load_default(font_size), rng.choice([string.ascii_uppercase, string.ascii_lowercase])
        text = "".join(rng.choice(list(str(alphabet) + " " * 6), 40))
        image = Image.fromarray(img)
        colour = (255, 255, 255) if rng.random() < 0.7 else tuple(rng.integers(256, size=3).tolist())
        if rng.random() < 0.55:
            opacity, mask = int(rng.uniform(40, 130)), Image.new("L", (2 * size, 2 * size))
            for top in range(0, 2 * size, int(font_size * rng.uniform(1.6, 4))):
                ImageDraw.Draw(mask).text((-rng.uniform(0, size / 2), top), text, opacity, font)
            rotation = cv2.getRotationMatrix2D((size, size), rng.uniform(-45, 45), 1) - [0, 0, size // 2]
            image.paste(colour, mask=Image.fromarray(cv2.warpAffine(np.array(mask), rotation, img.shape[1::-1])))
        else:
            position = size * rng.uniform(-0.5, 0.2), size * rng.uniform(0.55, 0.9)
            stroke_width = int(rng.integers(3))
            ImageDraw.Draw(image).text(position, text, colour, font, stroke_width=stroke_width, stroke_fill="black")
        return np.array(image)
