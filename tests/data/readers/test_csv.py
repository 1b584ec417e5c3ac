import pytest

from forgery.data.readers import csv
from forgery.errors import UserError
from tests.data.dataset_trees import create_media_tree, get_rows


@pytest.mark.parametrize(
    "text",
    [
        'path,label,source\nx/é.jpg,0,\n"x/b,c.jpg",1,x/é.jpg\n',
        "\ufeffMy list;;\r\n\r\nLabel ;PATH;Source\r\nReal;x\\é.jpg\r\n;;\r\nFAKE;x\\b,c.jpg;x\\é.jpg\r\n",
    ],
)
def test_spreadsheet_exports_are_parsed(tmp_path, text):
    create_media_tree(tmp_path, "x/é.jpg", "x/b,c.jpg")
    (tmp_path / "list.csv").write_text(text, newline="")
    listing = csv.read(f"{tmp_path}/list.csv")
    assert get_rows(listing, "label", "person") == {"x/é.jpg": (0, "x/é.jpg"), "x/b,c.jpg": (1, "x/é.jpg")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\na.jpg,yes\n", "line 2: label is 'yes'. Choices: real"),
        (b"path,label\na.jpg,0\na.jpg,1\n", "line 3.*different values"),
        (b"file,class\na.jpg,0\n", "columns path, label"),
        (b"label,path\n0,a,b.jpg\n", "line 2: more cells"),
        (b"path,label\n\xe9.jpg,0\n", "CSV UTF-8"),
        (b"path,label\na.jpg,0\n", "None of the files"),
    ],
)
def test_invalid_csv_error_states_cause(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        csv.read(f"{tmp_path}/list.csv")


def test_list_without_any_existing_fake_raises(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "list.csv").write_text("path,label\na.png,real\nb.png,fake")
    with pytest.raises(UserError, match=r"No fake file .* such as .*b\.png"):
        csv.read(str(tmp_path / "list.csv"))
