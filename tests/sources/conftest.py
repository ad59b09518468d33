import math

import pytest

from lineal.sources import ReadOptions
from lineal.sources.labels import to_labels
from lineal.sources.opening import open_files
from lineal.sources.values import to_numbers
from lineal.sources.variables import infer


@pytest.fixture
def read():
    """The rows of the named columns as a fit reads them: text as labels, and the rest as numbers."""

    def read(source, names, *, labels=(), rows=None, **given):
        options, found = ReadOptions(**given), []
        table = open_files(source, options, list(names))
        variables = [infer(table, name, options, "labels" if name in labels else "either") for name in names]
        numeric = {one.name: one.kind != "text" and one.name not in labels for one in variables}
        plain = {one.name: numeric[one.name] and one.is_plain(table.notation.decimal) for one in variables}

        def cells(chunk, variable):
            if numeric[variable.name]:
                return [None if math.isnan(value) else value for value in to_numbers(chunk, variable, options).tolist()]
            levels, codes = to_labels(chunk.frame[variable.name], variable, options)[0]
            return [None if code < 0 else levels[code] for code in codes]

        for chunk in table.chunks(plain, rows):
            found += zip(*(cells(chunk, variable) for variable in variables), strict=True)
        return found

    return read
