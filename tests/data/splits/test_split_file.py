import shutil
from pathlib import Path

import pandas as pd
import pytest

import forgery
from forgery.data.listing import SPLITS, Item, Listing
from forgery.data.readers import csv
from forgery.data.splits.split_file import build_file_table, read_pinned_splits
from forgery.errors import UserError
from tests.helpers import SMALL_JOB, TINY_DETECTOR, load_weights, run_cli, run_training, save_textures
from tests.synthetic_media import create_texture, save_image

ROWS = ["path,label,split", "real/é.png,real,train", "fake/b.png,fake,test"]


def build_overrides(root):
    """Return the overrides of a job on `root`/faces, with `root`/extra as a test-only dataset."""
    datasets = ["data=folder", f"data.root={root}/faces", "+data@test.extra=folder", f"test.extra.root={root}/extra"]
    return [*datasets, "landmarks=none"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Return a run beside its data. `extra` has copies of the training files, which are excluded."""
    root = tmp_path_factory.mktemp("first_user")
    save_textures(root / "faces", 40)
    shutil.copytree(root / "faces", root / "extra")
    for index in range(40, 46):
        save_image(root / "extra" / ("real", "fake")[index % 2] / f"{index}.png", create_texture(index))
    run_training(root / "run", *TINY_DETECTOR[1:], *build_overrides(root), "split.seed=7", "split.test=0.4")
    return root / "run"


@pytest.fixture
def second_user_overrides(first_run, tmp_path, monkeypatch):
    """Copy the data and split.csv to another location, with an empty cache."""
    monkeypatch.setenv("FORGERY_CACHE", str(tmp_path / "cache"))
    for name in ("faces", "extra"):
        shutil.copytree(first_run.parent / name, tmp_path / name)
    return [*build_overrides(tmp_path), f"split.file={shutil.copy(first_run / 'split.csv', tmp_path)}"]


def test_split_file_lists_each_file_by_relative_path(first_run):
    table, root = pd.read_csv(first_run / "split.csv"), first_run.parent
    expected = {path.relative_to(root / "faces").as_posix() for path in (root / "faces").rglob("*.png")}
    assert set(table.path[table.config_key == "data"]) == expected
    assert sorted(table.path[table.split == "test"]) == sorted(forgery.Run(first_run).scores.name)
    assert set(table.split) == {*SPLITS, "excluded"} and root.name not in (first_run / "split.csv").read_text()


def test_second_user_gets_same_scores_from_safetensors(first_run, second_user_overrides, tmp_path):
    assert run_cli("export", first_run, "--out", tmp_path / "a.safetensors") == 0
    overrides = [*second_user_overrides, "stage=test", f"checkpoint={tmp_path}/a.safetensors"]
    run_training(tmp_path / "run", *SMALL_JOB[4:], *overrides)
    pd.testing.assert_frame_equal(forgery.Run(tmp_path / "run").scores, forgery.Run(first_run).scores)


def test_second_user_trains_same_model_on_same_split(first_run, second_user_overrides, tmp_path):
    metrics = run_training(tmp_path / "run", *TINY_DETECTOR[1:], *second_user_overrides)
    assert (tmp_path / "run/split.csv").read_text() == (first_run / "split.csv").read_text()
    expected_weights = load_weights(first_run)
    assert all(tensor.equal(expected_weights[name]) for name, tensor in load_weights(tmp_path / "run").items())
    assert not any("split.file" in note for note in metrics["notes"])


def test_pinned_file_without_crop_is_reported(first_run, second_user_overrides, tmp_path):
    name = pd.read_csv(first_run / "split.csv").query("split == 'train'").path.iloc[0]
    (tmp_path / "faces" / name).write_bytes(b"damaged")
    run_training(tmp_path / "run", *TINY_DETECTOR[1:], *second_user_overrides, "stage=audit")
    assert "differs from split.file in 1 file" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(("config_key", "directory_name"), [("data", "faces"), ("test.extra", "extra")])
def test_csv_reader_reads_one_dataset_of_split_file(first_run, config_key, directory_name):
    root = first_run.parent / directory_name
    items = csv.read(str(first_run / "split.csv"), str(root), config_key=config_key).items
    expected = pd.read_csv(first_run / "split.csv").query("config_key == @config_key and split != 'excluded'")
    assert list(zip(items.path, items.split, strict=True)) == [
        (str(root / row.path), row.split) for row in expected.itertuples()
    ]


def test_paths_outside_root_are_relative():
    items = [
        Item(Path("/data/a/1.png"), 0, "/data/a/1.png"),
        Item(Path("/mnt/ffpp/2.png"), 1, "2", source=Path("/home/me/set/real/2.png")),
        Item(Path("/home/me/set/fake/3.png"), 1, "3"),
    ]
    table = build_file_table("data", Listing("a", Path("/data/a"), items), {"ffpp_root": "/mnt/ffpp"})
    assert table.path.tolist() == ["1.png", "ffpp_root/2.png", "fake/3.png"]
    assert (table.person.iloc[0], table.source.iloc[1]) == ("1.png", "real/2.png")


def read_splits(tmp_path, rows, used_splits=SPLITS):
    items = [Item(tmp_path / "real/é.png", 0, "a"), Item(tmp_path / "fake/b.png", 1, "b")]
    (tmp_path / "split.csv").write_text("\n".join(rows), encoding="utf-8")
    files = build_file_table("data", Listing("a", tmp_path, items), {})
    return read_pinned_splits(tmp_path / "split.csv", files, used_splits, uses_fakes=True).tolist()


def test_resaved_file_gives_same_splits(tmp_path):
    rows = ["\ufeffPath;Label;Split;Config Key", "fake\\b.png;Fake;Test;data", "", "./real/e\u0301.png;real;train;"]
    rows.append("fake/b.png;fake;excluded;test.other")
    assert read_splits(tmp_path, rows) == ["train", "test"]


def test_test_job_needs_only_test_files(tmp_path):
    assert read_splits(tmp_path, [*ROWS, "real/c.png,real,val"], ["test"]) == ["excluded", "test"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS, "real/c.png,real,val"], r"1 file that this job's data lacks, such as real/c\.png .* line 4"),
        (ROWS[:2], r"no row for 1 file .* such as fake/b\.png"),
        ([*ROWS[:2], "fake/b.png,fake,"], "line 3: split is ''"),
        ([*ROWS[:2], "fake/b.png,real,test"], r"line 3: fake/b\.png has label=real"),
        ([*ROWS, "fake/b.png,fake,train"], "line 4: .* another split or label in line 3"),
        (["config_key,path,split", "test.a,b.png,train"], r"test\.a is only tested on"),
        (ROWS[:1], "no rows"),
    ],
)
def test_file_that_disagrees_with_data_is_rejected(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read_splits(tmp_path, rows)
