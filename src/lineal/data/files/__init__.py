"""Tables stored in files."""

from __future__ import annotations

from lineal.data.files.options import ReadOptions
from lineal.data.table import MISSING_WORDS, Chunk, Table, kind_of, match_name


class FileTable(Table):
    progress = None

    def __init__(self, path):
        import polars as pl

        if str(path).endswith(".parquet"):
            self._lazy = self._labels = pl.scan_parquet(path)
        else:
            self._lazy = pl.scan_csv(path, null_values=list(MISSING_WORDS), infer_schema_length=None)
            self._labels = pl.scan_csv(path, null_values=list(MISSING_WORDS), infer_schema=False)
        self._schema = self._lazy.collect_schema()
        self.names = list(self._schema)

    def find(self, name):
        return match_name(name, self.names)

    def kind(self, name):
        return kind_of(self._schema[self.find(name)], name)

    def chunks(self, request, rows=None, *, original=False):
        import polars as pl

        values, labels = self._lazy.collect(), self._labels.collect()
        frame = pl.DataFrame(
            {name: (values if use == "value" else labels)[self.find(name)] for name, use in request.items()}
        )
        step = rows or 100_000
        for start in range(0, values.height, step):
            yield Chunk(frame.slice(start, step), start, None, labels.slice(start, step) if original else None)


def open_files(source, options: ReadOptions, wanted) -> FileTable:
    return FileTable(source)
