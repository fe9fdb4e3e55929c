"""Cuts a sheet into messages."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpudrift.tui.sheet import Row, Sheet, ViewName
from gpudrift.tui.worker.wire import Chunk, Published

_CHUNK_ROWS = 400


def messages(view: ViewName, sheet: Sheet, note: str = "") -> Iterator[Chunk | Published]:
    batch: list[Row] = []
    size = 0
    for row in sheet.rows:
        children, rest = row.children[:_CHUNK_ROWS], row.children[_CHUNK_ROWS:]
        batch.append(replace(row, children=children) if rest else row)
        size += 1 + len(children)
        if size >= _CHUNK_ROWS:
            yield Chunk(batch)
            batch, size = [], 0
        for start in range(0, len(rest), _CHUNK_ROWS):
            yield Chunk(rest[start : start + _CHUNK_ROWS], continues=True)
    yield Chunk(batch)
    yield Published(view, replace(sheet, rows=()), note)
