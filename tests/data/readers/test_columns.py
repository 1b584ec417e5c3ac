import pytest

from forgery.data.readers import csv
from forgery.errors import UserError
from tests.data.dataset_trees import create_empty_files, read_with_suggested_override

ROWS = "\na.jpg,0,Train,7\nb.jpg,1,train,7\nc.jpg,0,test,8"


def write_csv(directory, text):
    create_empty_files(directory, "a.jpg", "b.jpg", "c.jpg", "x/a.jpg", "x/b.jpg", "real/a.jpg", "fake/b.jpg")
    (directory / "list.csv").write_text(text)
    return f"{directory}/list.csv"


@pytest.mark.parametrize(
    "text",
    [",id,label,label_str,path\n0,0,1,real,x/a.jpg\n1,1,0,fake,x/b.jpg", "path,label\nreal/a.jpg,1\nfake/b.jpg,0"],
)
def test_inverted_labels_error_suggests_real_label_override(tmp_path, text):
    csv_path = write_csv(tmp_path, text)
    with pytest.raises(UserError, match="line 2") as error:
        csv.read(csv_path)
    assert read_with_suggested_override(error, "data=csv", f"data.root={csv_path}").items.label.tolist() == [0, 1]


def test_split_and_identity_columns_are_recognised_by_synonyms(tmp_path):
    items = csv.read(write_csv(tmp_path, "path,label,set,Subject" + ROWS)).items
    assert items[["split", "person"]].to_numpy().tolist() == [["train", "7"], ["train", "7"], ["test", "8"]]


def test_grouping_column_error_suggests_person_override(tmp_path):
    csv_path = write_csv(tmp_path, "path,label,set,group" + ROWS)
    with pytest.raises(UserError, match="group") as error:
        csv.read(csv_path)
    listing = read_with_suggested_override(error, "data=csv", f"data.root={csv_path}")
    assert listing.items.person.tolist() == ["7", "7", "8"]


def test_conflicting_split_columns_raise(tmp_path):
    with pytest.raises(UserError, match="different splits"):
        csv.read(write_csv(tmp_path, "path,label,set,split" + ROWS.replace("7", "test").replace("8", "test")))
