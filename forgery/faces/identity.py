"""Face embeddings: unit vectors whose dot product is the similarity of two identities. They are biometric data."""

from pathlib import Path

import cv2
import numpy as np

from forgery.errors import UserError
from forgery.faces.align import Similarity
from forgery.hub.assets import MOBILEFACENET, SFACE
from forgery.hub.onnx_network import OnnxNetwork
from forgery.media.images import downscale_image

INPUT_SIZE, EMBEDDING_SIZE = 112, 128
# The input positions of the eye centres, the nose tip and the mouth corners.
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
IMAGENET_MEAN, IMAGENET_STD = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class FaceEmbedder:
    def __init__(self, model: str = "mobilefacenet", torch_device: str | None = None) -> None:
        """Load `model`: "mobilefacenet", "sface", or an ONNX file for aligned (1, 3, 112, 112) RGB in [0, 255].

        Only "mobilefacenet" uses `torch_device`.
        """
        asset = {"mobilefacenet": MOBILEFACENET, "sface": SFACE}.get(model)
        self.standardises_input = asset is MOBILEFACENET
        if asset is MOBILEFACENET:
            self.network = OnnxNetwork(MOBILEFACENET.fetch, torch_device)
            return
        path = asset.fetch() if asset else Path(model)
        self.network = OnnxNetwork(lambda: path)
        try:
            self.network.load_session()
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise UserError(
                f"Cannot load the face embedding model {model}: expected mobilefacenet, sface or a valid ONNX file."
            ) from error

    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the embedding of the face at these five `points` of `image`."""
        face = _align_to_template(image, points).astype(np.float32)
        blob = cv2.dnn.blobFromImage((face - IMAGENET_MEAN) / IMAGENET_STD if self.standardises_input else face)
        embedding = self.network(blob)[0].ravel()
        return embedding / np.linalg.norm(embedding)


def _align_to_template(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    transform = Similarity.fit(points, TEMPLATE)
    warp_size = INPUT_SIZE * max(round(1 / abs(transform.scaled_rotation)), 1)  # warping alone would alias a large face
    aligned = cv2.warpAffine(
        image, transform.matrix * warp_size / INPUT_SIZE, (warp_size, warp_size), borderMode=cv2.BORDER_REPLICATE
    )
    return downscale_image(aligned, (INPUT_SIZE, INPUT_SIZE))
