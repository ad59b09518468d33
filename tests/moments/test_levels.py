"""Ids as codes, against dictionaries."""

import numpy as np
import polars as pl
import pytest

from lineal.moments import Labels, Levels

RNG = np.random.default_rng(0)
COLUMNS = {
    "dense": RNG.integers(0, 50, 3000),
    "shifted": RNG.integers(-70, 70, 3000),
    "gaps": 7 * RNG.integers(0, 900, 3000),
    "wide": RNG.choice(RNG.integers(-(2**63), 2**63, 2500), 3000),
    "text": pl.Series([f"id {k}" * (1 + k % 5) for k in RNG.integers(0, 2000, 3000)]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_codes_give_back_the_values_whole_or_in_pieces(either_mode, name):
    values = COLUMNS[name]
    for found in Labels.of(values), Labels.joined([Labels.of(values[:1000]), Labels.of(values[1000:])]):
        assert list(found.values()) == list(values) and len(found.labels) == len(set(values))


def test_texts_whose_hashes_collide_stay_apart(monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda self, seed: real(self, seed) % 3 if seed == 0 else real(self, seed))
    texts = COLUMNS["text"]
    levels, codes = Levels.of([Labels.of(texts)])
    assert len(levels) == texts.n_unique() and (levels.find([Labels.of(texts.clone())]) == codes).all()


def test_combinations_are_found_and_others_are_not(either_mode):
    columns = [COLUMNS[name] for name in ("dense", "text", "shifted")]
    levels, codes = Levels.of([Labels.of(one[:2000]) for one in columns])
    known = dict(zip(zip(*(one[:2000] for one in columns), strict=True), codes, strict=True))
    found = levels.find([Labels.of(one) for one in columns])
    assert found.tolist() == [known.get(row, -1) for row in zip(*columns, strict=True)]
