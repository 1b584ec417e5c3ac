"""Compute the fit metrics of docs/faces.md, on the rendered sample's known parameters, and on the London set.

python scripts/face_metrics.py LONDON [FACE_MODEL.npz ...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from forgery.data.cache.prepare import prepare_crops
from forgery.data.readers import london, sample
from forgery.environment import CPU_COUNT
from forgery.faces.crop import CropConfig
from forgery.faces.fit import LandmarkFitter
from forgery.faces.locate import FaceLocator
from forgery.faces.morphable import EMBEDDED_MODEL_PATH, FaceModel, FaceParameters, Pose
from forgery.media.images import read_image

CROP_CONFIG = CropConfig(128, 1.35, around="landmarks")


def evaluate_rendered_faces() -> None:
    model, locator, rng, rows = FaceModel.load(), FaceLocator(CROP_CONFIG), np.random.default_rng(0), []
    fit, items = LandmarkFitter(model), sample.read().items.query("label == 0").groupby("person").head(1)
    stored = [dict(np.load(Path(path).with_suffix(".npz"))) for path in items.landmarks]
    faces = []
    for entry in stored:
        identity, expression = entry.pop("identity"), entry.pop("expression")
        faces.append(FaceParameters(Pose(**{name: value[()] for name, value in entry.items()}), identity, expression))

    def compute_pose_error(points: np.ndarray, face: FaceParameters) -> float:
        return np.degrees(Rotation.from_matrix(fit([points])[0].pose.rotation @ face.pose.rotation.T).magnitude())

    def compute_identity_distance(a: FaceParameters, b: FaceParameters) -> float:
        first, second = (fit([model.project_landmarks(parameters)])[0].identity for parameters in (a, b))
        return np.linalg.norm(np.tensordot(first - second, model.identity, 1), axis=1).mean()

    for path, face, other_face in zip(items.path, faces, faces[1:] + faces[:1], strict=True):
        image = read_image(path)
        predicted_landmarks = [locator.predict_landmarks(image, entry) for entry in locator.detect_faces(image)]
        rows.append(
            {
                "rotation, known landmarks + 0.5 px noise": compute_pose_error(
                    model.project_landmarks(face) + rng.normal(0, 0.5, (68, 2)), face
                ),
                "rotation, the network's landmarks": compute_pose_error(predicted_landmarks[0], face)
                if predicted_landmarks
                else np.nan,
                "identity moved by another expression, cm": compute_identity_distance(
                    face, face.transfer_expression(other_face)
                ),
                "identity moved by another person, cm": compute_identity_distance(face, other_face),
            }
        )
    print(pd.DataFrame(rows).agg(["mean", "count"]).T.round(3))


def evaluate_london(root: str, files: list[Path]) -> None:
    data = prepare_crops([london.read(root)], CROP_CONFIG, None, CPU_COUNT)
    crops, manifest = data.open_crops(), data.manifest.assign(view=data.manifest.name.str.split("/").str[0])
    for file in files:
        model, rows = FaceModel.load(file), []
        smile = np.char.find(model.expression_names, "Smile") >= 0
        for _, identity_rows in manifest.groupby("person"):
            points = [crops.read_landmarks(row) for row in identity_rows.index]
            faces, front = LandmarkFitter(model)(points), list(identity_rows.view).index("neutral_front")
            eye_distance = np.linalg.norm(points[front][45] - points[front][36]) / faces[front].pose.scale
            for view, observed, face in zip(identity_rows.view, points, faces, strict=True):
                residual = (
                    np.linalg.norm(model.project_landmarks(face) - observed, axis=1)[17:].mean() / face.pose.scale
                )
                rows.append(
                    {"view": view, "residual, %": 100 * residual / eye_distance, "smile": face.expression[smile].mean()}
                )
        print(file.name, pd.DataFrame(rows).groupby("view").mean().round(2), sep="\n")


evaluate_rendered_faces()
evaluate_london(sys.argv[1], [EMBEDDED_MODEL_PATH, *map(Path, sys.argv[2:])])
