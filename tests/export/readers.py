"""Reads exports with DuckDB and pyarrow.

    readers.py compare OUT    the views of each format are in OUT/<format>.sql; prints what was checked
    readers.py query SQL...   prints the rows of each query
"""

import csv
import json
import re
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet

ARROW_TYPES = {
    "BOOLEAN": "bool",
    "INTEGER": "int32",
    "UINTEGER": "uint32",
    "BIGINT": "int64",
    "UBIGINT": "uint64",
    "DECIMAL(38,0)": "decimal128(38, 0)",
    "TIMESTAMP WITH TIME ZONE": "timestamp[ms, tz=UTC]",
    "VARCHAR": "string",
    "VARCHAR[]": "list<element: string not null>",
}
NUMBER_OR_BASE64 = re.compile(r"-[\d.]+|\+[A-Za-z\d+/]{3}([A-Za-z\d+/=]{4})+|\+[A-Za-z\d+/][A-Za-z\d+/=]=")


def connect():
    return duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 2})


def unescape(text):
    def byte(match):
        return bytes.fromhex(match[1].decode()) if match[1] else b"\\"

    return re.sub(rb"\\x([0-9a-f]{2})|\\\\", byte, text.encode())


def same(kind, from_parquet, from_csv):
    if from_parquet is None or from_csv is None:
        return False
    if kind == "VARCHAR[]":
        return from_parquet == json.loads(from_csv)
    return kind == "VARCHAR" and unescape(from_parquet) == unescape(from_csv)


def compare(out):
    databases = {name: connect().execute((out / f"{name}.sql").read_text()) for name in ["parquet", "jsonl", "csv"]}
    report = {"rows": {}, "escaped": 0, "sums": 0, "largest": 0}
    for (table,) in databases["parquet"].execute("SHOW TABLES").fetchall():
        kinds = {name: kind for name, kind, *_ in databases["parquet"].execute(f"DESCRIBE {table}").fetchall()}
        cells = ", ".join(f'epoch_ms("{name}")' if "TIME" in kind else f'"{name}"' for name, kind in kinds.items())
        rows = {name: db.execute(f"SELECT {cells} FROM {table}").fetchall() for name, db in databases.items()}
        report["rows"][table] = len(rows["parquet"])
        assert rows["parquet"] == rows["jsonl"], table
        for ours, theirs in zip(rows["parquet"], rows["csv"], strict=True):
            for (name, kind), one, other in zip(kinds.items(), ours, theirs, strict=True):
                assert one == other or same(kind, one, other), (table, name, one, other)
                report["escaped"] += one != other and kind == "VARCHAR"

        # The expected sums come from Python's integers, not from DuckDB.
        records = [json.loads(line) for path in out.glob(f"{table}/**/*.jsonl") for line in path.open("rb")]
        for name, kind in kinds.items():
            if kind not in ("BIGINT", "DECIMAL(38,0)") or not records:
                continue
            for column in [name] if kind == "BIGINT" else [name, f"{name}_raw"]:
                values = [int(record[column]) for record in records if record[column] is not None]
                total = f'coalesce(sum("{column}"::VARCHAR::BIGNUM), 0::BIGNUM)::VARCHAR'
                for db in databases.values():
                    assert int(db.execute(f"SELECT {total} FROM {table}").fetchone()[0]) == sum(values), (table, column)
                report["sums"] += 1
                report["largest"] = max([report["largest"], *values])

        files = sorted(out.glob(f"{table}/**/*.parquet"))
        arrow = pyarrow.parquet.read_table(files)
        assert arrow.num_rows == len(records), table
        assert [str(field.type) for field in arrow.schema] == [ARROW_TYPES[kind] for kind in kinds.values()], table
        for metadata in map(pyarrow.parquet.read_metadata, files):
            for ledger in (metadata.row_group(at).column(0) for at in range(metadata.num_row_groups)):
                assert ledger.compression == "ZSTD" and ledger.statistics.has_min_max, table

        csv.field_size_limit(1 << 30)
        for path in out.glob(f"{table}/**/*.csv"):
            for cell in (cell for row in csv.reader(path.open(newline="")) for cell in row):
                assert not cell.lstrip().startswith(tuple("=+-@")) or NUMBER_OR_BASE64.fullmatch(cell), (table, cell)
    return report | {"largest": str(report["largest"])}


def query(statements):
    def rows(statement):
        return connect().sql(statement).project("COLUMNS(*)::VARCHAR").fetchall()

    return list(map(rows, statements))


print(json.dumps(compare(Path(sys.argv[2])) if sys.argv[1] == "compare" else query(sys.argv[2:])))
