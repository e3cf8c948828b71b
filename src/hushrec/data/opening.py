"""Open a file, a folder of parts or a frame as one table. Every reader starts here."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hushrec.data.formats.frames import open_frame
from hushrec.data.formats.streams import blocks_of, chunks_of, gunzipped
from hushrec.data.names import plain
from hushrec.data.paths import STANDARD_INPUT, Source, is_path, parts_at, split_sheet
from hushrec.data.reading import Reading
from hushrec.data.tables import Parse, Positions, Sought, Table
from hushrec.errors import InputError

_JSON_LINES = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*("|\})')
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook, or one with a password. Save it as xlsx or CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed, and not by gzip. Unpack it",
    rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"': "one JSON array. Write JSON Lines, with an object to a line",
    rb"SQLite format 3": "a database. Export its table as CSV or Parquet",
    rb'(?s).{4}\0\0\0\0\{"': "a model, and not a table. Check the order of the arguments",
}


def open_table(source: Source, reading: Reading, sought: Sought) -> Table:
    if not is_path(source):
        return open_frame(source)
    path, sheet = split_sheet(os.fspath(source))
    if (parts := parts_at(path)) == [path]:
        table = _open_file(path, sheet, reading, sought, is_part=False)
        if table is None:
            once = " It can be read once, and so stand for one file." * (path == STANDARD_INPUT)
            raise InputError(f"{_name(path)} is empty.{once}")
        return table
    tables = filter(None, (_open_file(part, sheet, reading, sought, is_part=True) for part in parts))
    if (first := next(tables, None)) is None:
        raise InputError(f"There is no file with anything in it at {path}. Check the path.")

    def batches(positions: Positions, header: bool) -> Iterator[Parse]:
        yield from first.batches(positions, header)
        for table in tables:
            yield from table.batches(_matched(first, table, positions, header), header)

    return replace(first, name=path, batches=batches)


def _matched(first: Table, other: Table, positions: Positions, header: bool) -> Positions:
    """Where another part has the same columns. It may have them in another order."""
    ours, theirs = ([plain(name) for name in table.names] for table in (first, other))
    if not header and other.is_grid and (len(ours), first.separator) == (len(theirs), other.separator):
        return positions
    if header and ours == theirs:
        return positions
    if header and sorted(ours) == sorted(theirs) and all(ours.count(ours[p]) == 1 for p in positions.values()):
        return {key: theirs.index(ours[position]) for key, position in positions.items()}
    raise InputError(
        f"{other.name} does not have the columns of {first.name}, so they are not parts of one table. Choose the"
        " parts by a pattern in quotes, such as 'folder/part-*.parquet'."
    )


def _name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def _open_file(path: str, sheet: str | None, reading: Reading, sought: Sought, *, is_part: bool) -> Table | None:
    """Its first bytes tell its kind. None if it is empty. Each reader is imported when it is needed."""
    if path == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("`-` is standard input, and nothing is piped to it. Pipe a file, or give its name.")
    chunks = chunks_of(path, name := _name(path))
    if is_packed := (start := next(chunks, b"")).startswith(b"\x1f\x8b"):
        chunks = gunzipped(chain([start], chunks), name)
        start = next(chunks, b"")
    chunks = chain([start], chunks)
    if start.startswith(b"PAR1"):
        from hushrec.data.formats.parquet import open_parquet

        is_on_disk = path != STANDARD_INPUT and os.path.isfile(path) and not is_packed
        return open_parquet(name, Path(path).absolute() if is_on_disk else b"".join(chunks), is_part=is_part)
    if start.startswith(b"PK\3\4"):
        from hushrec.data.formats.workbooks import open_workbook

        return open_workbook(name, b"".join(chunks), sheet, sought)
    for pattern, kind in _NOT_READ.items():
        if re.match(pattern, start):
            raise InputError(f"{name} is {kind}.")

    blocks = blocks_of(chunks, name, reading.encoding)
    if (first := next(filter(None, (block.from_first_text() for block in blocks)), None)) is None:
        return None
    if _JSON_LINES.match(first.content) or re.search(r"(?i)\.(jsonl|ndjson)(\.gz)?$", path):
        from hushrec.data.formats.jsonlines import open_json_lines

        return open_json_lines(name, chain([first], blocks))
    from hushrec.data.formats.delimited import open_delimited

    return open_delimited(name, first, blocks, sought, reading.mark)
