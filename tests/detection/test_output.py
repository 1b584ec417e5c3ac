import pytest
import torch

from forgery.detection.output import combine_fake_type_logits

FAKE_TYPE_LOGITS = torch.tensor([[-9.0, -9.0], [9.0, -9.0], [-9.0, 9.0], [0.0, 0.0]])
EDIT_MAP = torch.tensor([0.0, 0.8]).expand(4, 1, 1, 2)


@pytest.fixture
def output():
    return combine_fake_type_logits(FAKE_TYPE_LOGITS, EDIT_MAP, None)


def test_combined_logits_match_three_class_softmax(output):
    expected = torch.cat([torch.zeros(4, 1), FAKE_TYPE_LOGITS], dim=1).softmax(dim=1)
    torch.testing.assert_close(output.logits.softmax(dim=1)[:, 0], expected[:, 0])


def test_real_and_edited_faces_keep_edit_map(output):
    torch.testing.assert_close(output.map[:2], EDIT_MAP[:2], atol=1e-3, rtol=0)


def test_generated_face_saturates_map(output):
    assert output.map[2].min() > 0.99
