"""Databases that evaluate an expression on each row of a frame. A server is started on a private socket."""

import datetime as dt
import math
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import contextmanager

import duckdb
import polars as pl
import pytest

ZONE = "Asia/Kolkata"
"""Sessions are not in UTC, which would hide a dependence on their zone."""


def in_duckdb(expression, frame):
    connection = duckdb.connect()
    connection.execute(f"SET TimeZone = '{ZONE}'")
    connection.register("t", frame.to_arrow())
    return [value for (value,) in connection.execute(f"SELECT {expression} FROM t").fetchall()]


def in_sqlite(expression, frame):
    connection = sqlite3.connect(":memory:")
    connection.execute(f"CREATE TABLE t ({', '.join(map(quoted, frame.columns))})")
    frame = frame.with_columns(pl.col(pl.Decimal).cast(pl.Float64))
    rows = [[str(v) if isinstance(v, dt.date | dt.time) else v for v in row] for row in frame.rows()]
    connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", rows)
    return [value for (value,) in connection.execute(f"SELECT {expression} FROM t").fetchall()]


def quoted(name, mark='"'):
    return mark + name.replace(mark, 2 * mark) + mark


def column_type(dtype, dialect):
    if dtype == pl.Datetime:
        types = ("TIMESTAMPTZ", "TIMESTAMP(6) NULL") if dtype.time_zone else ("TIMESTAMP", "DATETIME(6)")
        return types[dialect == "mysql"]
    others = {
        pl.Float64: "DOUBLE PRECISION",
        pl.Float32: "FLOAT4",
        pl.Decimal: "DECIMAL(12, 2)",
        pl.Boolean: "BOOLEAN",
        pl.Date: "DATE",
        pl.Time: "TIME(6)",
    }
    return "BIGINT" if dtype.is_integer() else others.get(dtype.base_type(), "TEXT")


def literal(value, dialect):
    if value is None or (dialect == "mysql" and isinstance(value, float) and not math.isfinite(value)):
        return "NULL"
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    text = str(value).replace("\\", "\\\\") if dialect == "mysql" else str(value)
    return text if isinstance(value, bool) else quoted(text, "'")


def through(client, dialect):
    mark, null = ("`", "NULL") if dialect == "mysql" else ('"', "")
    zone = "SET time_zone = '{}'" if dialect == "mysql" else "SET TIME ZONE INTERVAL '{}'"

    def run(expression, frame):
        frame = frame.with_row_index("place")
        columns = ", ".join(f"{quoted(name, mark)} {column_type(t, dialect)}" for name, t in frame.schema.items())
        rows = ", ".join(f"({', '.join(literal(value, dialect) for value in row)})" for row in frame.rows())
        script = "CREATE DATABASE IF NOT EXISTS test CHARACTER SET utf8mb4; USE test;" * (dialect == "mysql")
        script += f"""{zone.format("+00:00")}; CREATE TEMPORARY TABLE t ({columns}); INSERT INTO t VALUES {rows};
            {zone.format("+05:30")}; SELECT {expression} AS prediction FROM t ORDER BY place;"""
        done = subprocess.run(client, input=script.encode(), capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr[-400:]
        return [None if line == null else float(line) for line in done.stdout.decode().splitlines()]

    return run


@contextmanager
def server(dialect):
    """A function like `in_sqlite`, for `postgres` or `mysql`."""
    with running(dialect) as client:
        yield through(client, dialect)


@contextmanager
def running(dialect):
    """The command of a client for a new server. For `postgres`, it ends with the connection string."""
    programs = {"postgres": ("initdb", "postgres", "psql"), "mysql": ("mysqld", "mysql")}[dialect]
    if os.name != "posix" or not all(map(shutil.which, programs)):
        pytest.skip(f"needs {', '.join(programs)} on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # Neither runs as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        data = f"{folder}/data"
        if dialect == "postgres":
            create = ["initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--no-locale", data]
            start = ["postgres", "-D", data, "-k", folder, "-c", "listen_addresses=", "-c", "fsync=off"]
            client = [
                "psql",
                "-XAtq",
                "-v",
                "ON_ERROR_STOP=1",
                f"host={folder} user=test dbname=postgres client_encoding=UTF8",
            ]
        else:
            common = ["mysqld", "--no-defaults", f"--datadir={data}", "--innodb-flush-method=nosync"]
            create, socket = [*common, "--initialize-insecure"], f"--socket={folder}/socket"
            if b"MariaDB" in subprocess.check_output(["mysqld", "--version"]):
                create, common = ["mkdir", data], [*common, "--skip-grant-tables"]
            start = [*common, socket, "--skip-networking", "--loose-mysqlx=OFF", "--performance-schema=OFF"]
            client = ["mysql", "--no-defaults", socket, "-uroot", "-N", "--default-character-set=utf8mb4"]
        subprocess.run(create, check=True, **options)
        with subprocess.Popen(start, **options) as process:
            try:
                while subprocess.run(client, input=b"SELECT 1;", capture_output=True).returncode:
                    assert process.poll() is None, f"{start[0]} did not start"
                    time.sleep(0.1)
                yield client
            finally:
                process.terminate()
