"""The Parquet tables that a pipeline's steps hand on. Each has a column `split`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


def to_parquet(rows: Sequence[dict[str, Any]], schema: pa.Schema) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, schema), sink, compression="zstd")
    return bytes(sink.getvalue())


def rows_of(tables: Iterable[bytes], split: str, columns: Sequence[str] | None = None) -> Iterator[dict[str, Any]]:
    """The rows of one split, from those tables that have all the columns."""
    for table in tables:
        if set(columns or ()) <= set(pq.read_schema(pa.BufferReader(table)).names):
            rows = pq.read_table(pa.BufferReader(table), columns=columns, filters=[("split", "=", split)])
            yield from rows.to_pylist()
