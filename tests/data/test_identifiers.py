"""Id columns used as factors, in the solvers that take many levels."""

import numpy as np
import polars as pl
import pytest

import lineal
from lineal.data import passes


@pytest.mark.parametrize("fit", [lineal.lasso, lineal.ridge, lineal.descend])
@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(("most", "words"), [(10_000, "limit here is 5,400"), (5_200, "limit here is 5,200")])
def test_an_id_is_refused_by_name(tmp_path, monkeypatch, fit, on_disk, most, words):
    monkeypatch.setattr(passes, "MAX_WIDE_LEVELS", most)
    frame = pl.DataFrame({"key": [f"k{k}" for k in range(6000)], "x": np.arange(6000), "y": np.sin(range(6000))})
    frame.write_parquet(path := tmp_path / "ids.parquet")
    with pytest.raises(lineal.LimitError, match=f"`key` has .*{words}"):
        fit("y ~ x + key", path if on_disk else frame)
