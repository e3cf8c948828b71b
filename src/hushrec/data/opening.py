"""Open a file, a folder of parts or a frame as one table. Every reader starts here."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hushrec.data.formats.frames import open_frame
from hushrec.data.formats.jsonlines import JsonLines, keys_of
from hushrec.data.formats.parquet import open_parquet
from hushrec.data.formats.streams import blocks_of, chunks_of, gunzipped
from hushrec.data.names import ROLES, plain, usual_role
from hushrec.data.paths import STANDARD_INPUT, Source, is_path, parts_at, split_sheet
from hushrec.data.reading import Reading
from hushrec.data.tables import Files, Parse, Positions, Sought, Table
from hushrec.errors import InputError

_JSON_LINES = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*("|\})')
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook, or one with a password. Save it as xlsx or CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed, and not by gzip. Unpack it",
    rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"': "one JSON array. Write JSON Lines, with an object to a line",
    rb"\s*\{u?'": "Python's text, and not JSON. Write it with `json.dumps`, an object to a line",
    rb"SQLite format 3": "a database. Export its table as CSV or Parquet",
    rb'(?s).{4}\0\0\0\0\{"': "a model, and not a table. Check the order of the arguments",
}


class _Form(NamedTuple):
    """What a table's parts must share with the first, which is called `name`."""

    name: str
    names: list[str]
    separator: str | None
    is_json: bool


def open_table(source: Source, reading: Reading, sought: Sought) -> Table:
    if not is_path(source):
        return open_frame(source)
    path, sheet = split_sheet(os.fspath(source))
    is_part = (parts := parts_at(path)) != [path]
    open_file = partial(_open_file, sheet=sheet, reading=reading, sought=sought, is_part=is_part)
    tables = filter(None, map(open_file, parts))
    if (first := next(tables, None)) is None and is_part:
        raise InputError(f"There is no file with anything in it at {path}. Check the path.")
    if first is None:
        once = " It can be read once, and so stand for one file." * (path == STANDARD_INPUT)
        raise InputError(f"{_name(path)} is empty.{once}")
    is_on_disk = path != STANDARD_INPUT and all(map(os.path.isfile, parts))
    if is_json := isinstance(first, JsonLines):
        lines = (_as_json(first.name, table) for table in chain([first], tables))
        if is_on_disk:  # so it can be read twice, and need not be held
            names, tables = keys_of(_name(path), lines), filter(None, map(open_file, parts))
        else:
            held = [(part.name, list(part.blocks)) for part in lines]
            names = keys_of(_name(path), (JsonLines(name, iter(blocks)) for name, blocks in held))
            tables = filter(None, (JsonLines(name, iter(blocks)) for name, blocks in held))
        start = _as_json(first.name, next(tables)).table(names)
    else:
        start = first
    form = _Form(start.name, start.names, start.separator, is_json)

    def batches(positions: Positions, header: bool) -> Iterator[Parse]:
        return chain(start.batches(positions, header), _batches(form, tables, positions, header))

    files = Files(parts, partial(_batches_at, form, open_file)) if is_on_disk else None
    return replace(start, name=path if is_part else start.name, batches=batches, files=files)


def _batches_at(
    form: _Form,
    open_file: Callable[..., Table | JsonLines | None],
    places: Mapping[str, str],
    positions: Positions,
    header: bool,
) -> Iterator[Parse]:
    return _batches(form, filter(None, map(open_file, places, places.values(), strict=True)), positions, header)


def _batches(form: _Form, parts: Iterable[Table | JsonLines], positions: Positions, header: bool) -> Iterator[Parse]:
    for part in parts:
        if isinstance(part, JsonLines) != form.is_json:
            raise _not_parts(form.name, part.name)
        table = part.table(form.names) if isinstance(part, JsonLines) else part
        yield from table.batches(_matched(form, table, positions, header), header)


def _as_json(first: str, part: Table | JsonLines) -> JsonLines:
    if not isinstance(part, JsonLines):
        raise _not_parts(first, part.name)
    return part


def _matched(first: _Form, other: Table, positions: Positions, header: bool) -> Positions:
    """Where another part has the same columns. It may have them in another order."""
    if other.name == first.name and other.names == first.names:
        return positions
    ours, theirs = ([plain(name) for name in table.names] for table in (first, other))
    if first.separator != other.separator:
        raise _not_parts(first.name, other.name)
    if not header and other.is_grid and len(ours) == len(theirs) and "user" not in map(usual_role, theirs):
        return positions
    if header and ours == theirs:
        return positions
    if header and sorted(ours) == sorted(theirs) and all(ours.count(ours[p]) == 1 for p in positions.values()):
        return {key: theirs.index(ours[position]) for key, position in positions.items()}
    raise _not_parts(first.name, other.name)


def _not_parts(first: str, other: str) -> InputError:
    return InputError(
        f"{other} does not have the form and columns of {first}, so they are not parts of one table. Choose the"
        " parts by a pattern in quotes, such as 'folder/part-*.parquet'."
    )


def _name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def _open_file(
    path: str, place: str | None = None, *, sheet: str | None, reading: Reading, sought: Sought, is_part: bool
) -> Table | JsonLines | None:
    """Its first bytes tell its kind. None if it is empty. `place` is where it is, if `path` is another process's."""
    if path == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("`-` is standard input, and nothing is piped to it. Pipe a file, or give its name.")
    chunks = chunks_of(place := place or path, name := _name(path))
    if is_packed := (start := next(chunks, b"")).startswith(b"\x1f\x8b"):
        chunks = gunzipped(chain([start], chunks), name)
        start = next(chunks, b"")
    chunks = chain([start], chunks)
    if start.startswith(b"PAR1"):
        is_on_disk = path != STANDARD_INPUT and os.path.isfile(place) and not is_packed
        return open_parquet(name, Path(place).absolute() if is_on_disk else b"".join(chunks), is_part=is_part)
    for folder in Path(path).parts[:-1] if is_part else ():
        if "=" in folder and usual_role(folder.partition("=")[0]) in ROLES[:3]:
            raise InputError(f"{name} has a column in the folder's name {folder!r}, which only Parquet parts may have.")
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
        return JsonLines(name, chain([first], blocks))
    from hushrec.data.formats.delimited import open_delimited  # this loads Arrow

    return open_delimited(name, first, blocks, sought, reading.mark)
