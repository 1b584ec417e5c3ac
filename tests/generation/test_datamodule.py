import numpy as np
import pytest

from forgery.errors import UserError
from forgery.faces.reconstruct import Reconstructor
from forgery.generation.datamodule import select_usable_faces


@pytest.mark.parametrize(("task", "expected_count"), [("vfrn", 44), ("blender", 44), ("abm", 45)])
def test_identity_with_one_image_is_excluded_from_paired_tasks(rendered_crops, task, expected_count):
    data = rendered_crops.filter_rows(np.arange(48) >= 3)
    selected = select_usable_faces(data, Reconstructor(), task, None)
    assert len(selected.manifest) == expected_count
    assert any("one image" in note for note in selected.notes) == (task != "abm")


def test_dataset_with_one_image_per_identity_is_rejected(rendered_crops):
    with pytest.raises(UserError, match="several frames per identity"):
        select_usable_faces(rendered_crops.filter_rows(np.arange(48) % 4 == 0), Reconstructor(), "vfrn", None)


def test_max_yaw_excludes_turned_faces(rendered_crops):
    reconstructor, crops = Reconstructor(), rendered_crops.open_crops()
    yaws = np.array(
        [reconstructor([crops[row].image], [crops[row].landmarks])[0].parameters.pose.yaw for row in range(48)]
    )
    selected = select_usable_faces(rendered_crops, reconstructor, "abm", 20)
    assert 0 < len(selected.manifest) < 48
    assert selected.manifest.name.tolist() == rendered_crops.manifest.name[np.abs(yaws) <= 20].tolist()


def test_max_yaw_that_excludes_every_face_is_rejected(rendered_crops):
    with pytest.raises(UserError, match="max_yaw=1e-06"):
        select_usable_faces(rendered_crops, Reconstructor(), "vfrn", 1e-6)
