"""Files at URLs, from a server on loopback. `gs` and `az` are stand-ins in memory."""

import base64
import gzip
import io
import json
import logging
import pickle
import sys
import traceback
import zipfile
from functools import partial

import fsspec
import numpy as np
import polars as pl
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import _registry

import lineal
from lineal.errors import DataError, LinealError, MissingExtraError
from lineal.sources import ReadOptions
from lineal.sources.files.paths import find_files
from lineal.sources.opening import open_files
from servers import KEY, SECRET, TOKEN
from support import assert_same_fit, run_lineal, run_python, table

FORMULA, DATA = "y ~ x + g", pl.from_pandas(table(400))
WANTED = lineal.fit(FORMULA, DATA, cov="HC1")


def written(name, frame=DATA):
    if name.endswith(".gz"):
        return gzip.compress(written(name[:-3], frame))
    stream = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name[:-4], written(name[:-4], frame))
        return stream.getvalue()
    write = {"dta": partial(frame.to_pandas().to_stata, write_index=False)}
    write |= {"csv": frame.write_csv, "parquet": frame.write_parquet, "xlsx": frame.write_excel}
    write[name.rpartition(".")[2]](stream)
    return stream.getvalue()


class StandIn(MemoryFileSystem):
    protocol = ("gs", "az")

    def __init__(self, token):
        assert token == "dummy"
        super().__init__()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.rpartition("://")[2]).lstrip("/")


@pytest.fixture(params=["s3", "http", "http without ranges", "gs", "az"])
def keep(request, server, monkeypatch):
    """Stores files, and gives the URL of their bucket and its options."""

    def keep(files):
        files = {f"bucket/{name}": content for name, content in files.items()}
        if request.param in StandIn.protocol:
            monkeypatch.setitem(_registry, request.param, StandIn)
            monkeypatch.setattr(StandIn, "store", {})
            StandIn("dummy").pipe(files)
            return f"{request.param}://bucket", {"storage_options": {"token": "dummy"}}
        server.files, server.ranges = files, request.param != "http without ranges"
        return (
            ("s3://bucket", {"storage_options": server.s3}) if request.param == "s3" else (f"{server.url}/bucket", {})
        )

    return keep


@pytest.mark.parametrize("name", ["a b.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.dta", "a.csv.zip", "a.dta.zip"])
def test_a_url_gives_the_fit_of_the_rows(name, keep, tiny_blocks, monkeypatch):
    monkeypatch.setattr("lineal.sources.files.blocks.BLOCK_BYTES", 10_000)
    url, options = keep({name: written(name)})
    assert_same_fit(lineal.fit(FORMULA, f"{url}/{name}", cov="HC1", **options), WANTED)


def test_globs_and_partitioned_folders_are_those_of_a_disk(keep):
    parts = DATA.partition_by("g", as_dict=True, include_key=False)
    files = {f"t/g={g}/part-0.parquet": written("a.parquet", part) for (g,), part in parts.items()}
    files |= dict.fromkeys(["t/_SUCCESS", "t/.part.crc", "t/_temporary/0.parquet", "t/notes.md"], b"litter")
    url, options = keep(files | {"c/0.csv": written(".csv", DATA[:150]), "c/1.csv": written(".csv", DATA[150:])})
    for pattern in "t/", "t/*/*.parquet", "t/g=*", "**/part-*.parquet", "c/*.csv", "c/**":
        assert_same_fit(lineal.fit(FORMULA, f"{url}/{pattern}", cov="HC1", **options), WANTED)
    for pattern, message in {"c/*.tsv": "No data files", "c/2.csv": "no such file"}.items():
        with pytest.raises(DataError, match=message):
            lineal.fit(FORMULA, f"{url}/{pattern}", **options)
    with pytest.raises(DataError, match="named twice"):
        lineal.fit(FORMULA, [f"{url}/c/*.csv", f"{url}/c/1.csv"], **options)


def test_a_catalogue_is_found_beside_a_file(keep):
    url, options = keep({"t/a b.xpt": b"rows", "t/a b.sas7bcat": b"labels"})
    (file,) = find_files(f"{url}/t/a b.xpt", options.get("storage_options"))
    assert (file.beside("a b.sas7bcat").open().read(), file.beside("formats.sas7bcat")) == (b"labels", None)


def test_a_folder_that_cannot_be_listed_is_not_passed_over(server):
    server.files = {"b/t/1/a.csv": written(".csv"), "b/t/2/a.csv": written(".csv")}
    server.status = lambda request: 403 * ("t/2/" in request.path.replace("%2F", "/"))
    with pytest.raises(DataError, match="`s3://b/t/2`: access was refused"):
        lineal.fit(FORMULA, "s3://b/t", storage_options=server.s3)


def test_new_files_and_versions_are_seen_by_the_next_call(server):
    for n_files in 1, 2:
        server.files = {f"b/t/{k}.csv": written(".csv", DATA[: 100 * n_files]) for k in range(n_files)}
        assert lineal.fit(FORMULA, "s3://b/t", storage_options=server.s3).n_obs == 100 * n_files**2


def test_text_is_fetched_once_for_a_pass_and_a_page_is_named(server, monkeypatch):
    monkeypatch.setattr("lineal.sources.files.blocks.BLOCK_BYTES", 300_000)
    server.files = {"a.csv": written(".csv", pl.concat([DATA] * 100)), "b.csv": b"<!DOCTYPE html>\n<p>Sign in"}
    assert lineal.fit("y ~ x", f"{server.url}/a.csv").n_obs == 40_000
    assert server.sent < 1.2 * len(server.files["a.csv"])
    with pytest.raises(DataError, match="it is a web page"):
        lineal.fit("y ~ x", f"{server.url}/b.csv")


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_parquet_fetches_only_the_columns_in_use(scheme, server):
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(20_000, 40)))
    server.files = {"b/a.parquet": (content := written("a.parquet", wide))}
    url, options = ("s3://b", server.s3) if scheme == "s3" else (f"{server.url}/b", None)
    model = lineal.fit("column_3 ~ column_20", f"{url}/a.parquet", storage_options=options)
    assert_same_fit(model, lineal.fit("column_3 ~ column_20", wide))
    assert server.sent < 0.15 * len(content)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.csv.zip", "a.dta"])
@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
@pytest.mark.parametrize("ranges", [True, False])
def test_a_dropped_connection_never_gives_a_fit(name, framing, ranges, server):
    server.files, server.framing, server.ranges = {name: (content := written(name))}, framing, ranges
    if ranges or framing != "close" or name not in ("a.csv", "a.dta"):
        assert_same_fit(lineal.fit(FORMULA, f"{server.url}/{name}", cov="HC1"), WANTED)
    server.drop_at = content.index(b"\n", len(content) // 2) + 1
    with pytest.raises(DataError, match=rf"{name}`.*(connection drop|dropped connection|truncated)"):
        lineal.fit(FORMULA, f"{server.url}/{name}")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_a_connection_to_s3_that_drops_never_gives_a_fit(name, server, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    server.files = {f"b/{name}": (content := written(name))}
    server.drop_at = content.index(b"\n", len(content) // 2) + 1
    with pytest.raises(DataError, match=f"`s3://b/{name}`: the connection dropped"):
        lineal.fit(FORMULA, f"s3://b/{name}", storage_options=server.s3)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("kind", ["s3", "tags", "no tags", "no ranges"])
def test_a_file_that_changes_gives_one_version_or_an_error(name, kind, server, tiny_blocks, monkeypatch):
    monkeypatch.setattr("lineal.sources.files.blocks.BLOCK_BYTES", 1 << 20)
    frames = [DATA.select("x", "g", y=pl.col("firm") % 5 + k) for k in (0, 1)]
    versions = [written(name, frame) for frame in frames]
    url, options = ("s3://b", server.s3) if kind == "s3" else (f"{server.url}/b", None)
    server.files, server.tags, server.ranges = {f"b/{name}": versions[0]}, kind != "no tags", kind != "no ranges"
    source = open_files(f"{url}/{name}", ReadOptions(storage_options=options), ["y"])

    def total():
        return sum(chunk.frame["y"].cast(float).sum() for chunk in source.chunks({"y": True}))

    assert total() == frames[0]["y"].sum()
    server.files = {f"b/{name}": versions[1]}
    if kind == "no ranges":
        assert total() == frames[0]["y"].sum()
    else:
        with pytest.raises(DataError, match="changed while it was being read"):
            total()


def test_pieces_for_workers_hold_each_row_once(server, tiny_blocks, monkeypatch):
    monkeypatch.setattr("lineal.sources.files.blocks.BLOCK_BYTES", 5000)
    server.files = {f"b/{name}": written(name) for name in ("a.csv", "a.parquet")}
    for name in server.files:
        pieces = open_files(f"s3://{name}", ReadOptions(storage_options=server.s3), ["y"]).split(5000)
        chunks = [chunk for piece in pickle.loads(pickle.dumps(pieces)) for chunk in piece.chunks({"y": True})]
        assert len(pieces) > 2
        assert [float(y) for chunk in chunks for y in chunk.frame["y"]] == DATA["y"].to_list()


SIGNATURE, PASSWORD = "sIgn%2Fature%3D", "pass-word"
SECRETS = [KEY, SECRET, TOKEN, "sIgn", PASSWORD, base64.b64encode(f"ann:{PASSWORD}".encode()).decode()]


def private_sources(server):
    return [
        ("s3://b/a.csv", server.s3),
        (f"{server.url}/b/a.csv?expires=1&sig={SIGNATURE}", None),
        (f"{server.url}/b/a.csv".replace("//", f"//ann:{PASSWORD}@"), None),
        (f"{server.url}/b/a.csv", {"headers": {"Authorization": f"Bearer {TOKEN}"}}),
    ]


def assert_no_secret(*texts):
    assert [secret for secret in SECRETS for text in texts if secret in text] == []


def test_credentials_reach_the_server_and_no_result(server, tmp_path):
    server.files = {"b/a.csv": written("a.csv")}
    server.status = lambda request: 403 * (not any(one in f"{request.path} {request.headers}" for one in SECRETS))
    factory = logging.getLogRecordFactory()
    for url, options in private_sources(server):
        model = lineal.fit(FORMULA, url, storage_options=options)
        model.save(tmp_path / "m.json")
        opened = open_files(url, reading := ReadOptions(storage_options=options), [])
        shown = model, model.summary(), model.diagnose(url, storage_options=options), reading, vars(opened)
        assert_no_secret(*map(repr, shown), *map(str, shown), (tmp_path / "m.json").read_text())
    assert f"/b/a.csv?expires=1&sig={SIGNATURE}" in server.requests
    assert logging.getLogRecordFactory() is factory is logging.LogRecord


@pytest.mark.parametrize("fault", [400, 403, 404, "drop", "cell", "column"])
def test_credentials_reach_no_error(fault, server, caplog, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    server.files = {"b/a.csv": written("a.csv") + b"oops,1,a,u,1,1,1,1\n" * (fault == "cell")}
    server.status, server.drop_at = lambda _: isinstance(fault, int) and fault, 99 if fault == "drop" else None
    for url, options in private_sources(server):
        with caplog.at_level(logging.INFO), pytest.raises(DataError, match=r"b/a\.csv`") as caught:
            lineal.fit(FORMULA + " + q" * (fault == "column"), url, storage_options=options)
        error = caught.value
        while error:
            assert_no_secret(repr(error), *traceback.format_exception_only(error))
            error = error.__cause__ or error.__context__
    assert_no_secret(caplog.text)


def test_a_url_in_the_wrong_place_shows_no_credentials(server):
    for url, _ in [*private_sources(server)[1:3], (f"s3://{KEY}:{SECRET}@b/a.csv", None)]:
        attempts = [WANTED.save, lineal.load, lambda url: lineal.fit(url, FORMULA)]
        attempts += [lambda url: lineal.fit(FORMULA, url, storage_options=server.s3)] * url.startswith("s3")
        for attempt in attempts:
            with pytest.raises(LinealError) as caught:
                attempt(url)
            assert_no_secret(str(caught.value))
    for more in [url], ["--storage-opton", f"secret={SECRET}"], [f"--storage-optons=secret={SECRET}"], [f"key={KEY}"]:
        result = run_lineal("fit", "a.csv", FORMULA, *more)
        assert result.returncode == 2
        assert_no_secret(result.stderr)
    assert server.requests == []


def test_the_command_takes_storage_options_and_writes_a_report(server, tmp_path):
    server.files = {"b/a.parquet": written("a.parquet")}
    options = [f"--storage-option={name}={json.dumps(one).strip(chr(34))}" for name, one in server.s3.items()]
    more = ["--storage-option", "anon=False", "--report", "r.html", "--save", "m.json", "--format", "json"]
    result = run_lineal("fit", "s3://b/a.parquet", "y ~ x", *options, *more, cwd=tmp_path)
    assert json.loads(result.stdout)["n_obs"] == 400
    assert_no_secret(result.stdout, result.stderr, *(path.read_text() for path in tmp_path.iterdir()))


def test_only_one_of_two_sources_need_be_at_a_url(server):
    server.files, options = {"b/a.csv": written("a.csv")}, {"storage_options": server.s3}
    for data, validation in (DATA, "s3://b/a.csv"), ("s3://b/a.csv", DATA):
        assert lineal.descend(FORMULA, data, validation=validation, **options).n_obs == 400


def test_storage_options_without_a_url_are_refused(save):
    for data in save(written("a.csv")), DATA:
        with pytest.raises(LinealError, match="`storage_options` has no effect"):
            lineal.fit(FORMULA, data, storage_options={"anon": True})


@pytest.mark.parametrize(
    ("scheme", "module", "extra"), [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs"), ("az", "adlfs", "azure")]
)
def test_a_missing_library_gives_the_line_that_installs_it(scheme, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(_registry, scheme, raising=False)
    assert scheme not in fsspec.registry
    with pytest.raises(MissingExtraError, match=rf'pip install "\.\[{extra}\]"'):
        lineal.fit(FORMULA, f"{scheme}://b/a.csv")


def test_local_files_load_no_storage_library(save):
    paths = [str(save(written(name), name)) for name in ("a.csv", "a.parquet")]
    code = f"import sys, lineal; [lineal.fit('y ~ x', p) for p in {paths}]; print('fsspec' in sys.modules)"
    assert run_python(code) == "False\n"
