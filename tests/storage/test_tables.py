import pandas as pd
import pytest

from forgery.storage.tables import write_csv


def test_write_csv_escapes_formula_in_header(tmp_path):
    write_csv(tmp_path / "a.csv", pd.DataFrame({"=1+1: Frame": [0.5]}))
    assert (tmp_path / "a.csv").read_text().startswith("'=1+1")


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_write_csv_escapes_formula_in_any_text_column(tmp_path, dtype):
    names = pd.Series(["=1+1.jpg", None], dtype=dtype)
    write_csv(tmp_path / "a.csv", pd.DataFrame({"name": names, "logit": [-1, 2], "whole": [True, False]}))
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == ["'=1+1.jpg,-1,True", ",2,False"]
