"""The journal's frames. A batch is in it whole, or is a torn tail that readers ignore."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_FRAME = struct.Struct("<QQI")  # length of the JSON, length of the raw bytes, CRC-32 of both
_to_json = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode


class Batch(NamedTuple):
    """What becomes visible at once: rows by table, and the calls of a superstep in columns."""

    rows: Mapping[str, Sequence[Sequence[Any]]]
    header: Any = None  # JSON data that explains `columns`
    columns: Sequence[Any] = ()  # each a list of JSON data, or contiguous memory


def frame(batch: Batch) -> bytes:
    slots, raw, size = [], [], 0
    for column in batch.columns:
        slots.append(column if type(column) is list else column.nbytes)
        if type(column) is not list:
            raw.append(column)
            size += column.nbytes
    text = _to_json((batch.rows, batch.header, slots)).encode()
    checksum = zlib.crc32(text)
    for column in raw:
        checksum = zlib.crc32(column, checksum)
    return b"".join([_FRAME.pack(len(text), size, checksum), text, *raw])


def read_frames(data: bytes) -> tuple[list[Batch], bool]:
    """The whole batches in `data`, and whether they end at one that is corrupt."""
    view, start = memoryview(data), 0
    batches: list[Batch] = []
    while start + _FRAME.size <= len(view):
        text_size, raw_size, checksum = _FRAME.unpack_from(view, start)
        start += _FRAME.size
        body = view[start : start + text_size + raw_size]
        if len(body) < text_size + raw_size:
            break
        if not text_size or zlib.crc32(body) != checksum:
            return batches, True
        rows, header, slots = json.loads(bytes(body[:text_size]))
        columns, at = [], text_size
        for slot in slots:
            if isinstance(slot, int):
                slot, at = body[at : at + slot], at + slot
            columns.append(slot)
        batches.append(Batch(rows, header, columns))
        start += len(body)
    return batches, False
