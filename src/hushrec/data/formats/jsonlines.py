"""JSON Lines: an object to a line, whose keys are the columns. Each value is read as text, by itself."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple, cast

import msgspec
import numpy as np
import polars as pl

from hushrec.data.formats.frames import cell_text
from hushrec.data.formats.streams import Block
from hushrec.data.names import ID_KEYS, ROLES, usual_role
from hushrec.data.origins import BadRows, Fault, Origin, Stretch
from hushrec.data.tables import Batch, Parse, Positions, Table, check_width
from hushrec.errors import InputError

_FAILURES = (msgspec.MsgspecError, RecursionError)
_NESTED = r'^\[(\]|(["\d\[{-]|true\b|false\b|null\b).*\])$|^\{(\}$|")'


class JsonLines(NamedTuple):
    name: str
    blocks: Iterator[Block]

    def table(self, names: list[str]) -> Table:
        def batches(positions: Positions, header: bool) -> Iterator[Parse]:
            keys = {key: names[position] for key, position in positions.items()}
            return (partial(_parse, self.name, _without_nan(block), keys) for block in self.blocks)

        return Table(self.name, names, batches)


def keys_of(name: str, parts: Iterable[JsonLines]) -> list[str]:
    """Writers leave out the keys of empty values, so the columns are the keys of all lines, and not of the first."""
    names = dict[str, None]()
    for block in (block for part in parts for block in part.blocks):
        names |= _new_keys(_without_nan(block), list(names))
        check_width(name, len(names))
        if set(ROLES) <= set(map(usual_role, names)):
            break
    if not names:
        raise InputError(f"{name} has no line that is a JSON object with keys. Write one object to a line.")
    return list(names)


def _without_nan(block: Block) -> Block:
    """Python writes NaN for a gap, which JSON does not allow."""
    if b"N" not in block.content or b"NaN" not in block.content:  # one letter is found much faster
        return block
    return block._replace(content=re.sub(rb'(": ?)NaN(?=[,}])', rb"\1null", block.content))


def _new_keys(block: Block, known: list[str]) -> dict[str, None]:
    if not known:
        known = list(keys := _keys(block.content.split(b"\n", 20)[:-1]))
        return keys | _new_keys(block, known) if known else _keys(block.lines())
    with suppress(*_FAILURES, ValueError):  # checking that there are none is several times faster than listing them
        fields = {f"_{number}": key for number, key in enumerate(known)}
        kinds = [(field, msgspec.Raw, None) for field in fields]
        record = msgspec.defstruct("Record", kinds, rename=fields, forbid_unknown_fields=True, gc=False)
        msgspec.json.Decoder(record).decode_lines(block.content)
        return {}
    return _keys(block.lines())


def _keys(lines: list[bytes]) -> dict[str, None]:
    keys, decode = dict[str, msgspec.Raw](), msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
    for line in lines:
        with suppress(*_FAILURES):  # the line is refused when it is read
            keys |= decode(line)
    return dict.fromkeys(keys)


def _parse(name: str, block: Block, keys: dict[str, str], bad: BadRows) -> Batch:
    schema = dict.fromkeys(keys.values(), pl.String)

    def halved(lines: list[bytes], numbers: list[int]) -> Iterator[tuple[pl.DataFrame, list[int]]]:
        """The parser does not say which line it refused."""
        if (frame := _frame(b"\n".join(lines), schema)) is not None and len(frame) == len(lines):
            yield frame, numbers
        elif len(lines) == 1:
            bad.add(f"{name}, line {numbers[0]}: the line is not one JSON object")
        else:
            for half in (slice(len(lines) // 2), slice(len(lines) // 2, None)):
                yield from halved(lines[half], numbers[half])

    frame, stretch = _frame(block.content, schema), Stretch(name, "line", block.numbers)
    if frame is None or len(frame) != len(block.numbers):
        filled = {number: line for number, line in zip(block.numbers, block.lines(), strict=True) if line.strip()}
        parts = [(pl.DataFrame(schema=schema), list[int]()), *halved(list(filled.values()), list(filled))]
        frame = pl.concat(frame for frame, _ in parts)
        stretch = stretch._replace(numbers=np.fromiter(chain.from_iterable(numbers for _, numbers in parts), np.int64))

    cells = {key: frame.get_column(column) for key, column in keys.items()}
    # Only a column with a cell that sorts so late can have one that starts a list or an object.
    nested = {key for key, column in cells.items() if cast(str, column.max() or "") >= "["}
    faults = [
        Fault(cells[key].str.contains(_NESTED), cells[key], f"the {key} id must be text or a number, not {{}}")
        for key in nested & set(ID_KEYS)
    ]
    for key in nested - {*ROLES, "title"}:
        places = cells[key].str.starts_with("[").arg_true()
        cells[key] = cells[key].clone().scatter(places, pl.Series(map(_unlisted, cells[key][places]), dtype=pl.String))
    return Batch(cells, stretch).where(bad.sift(faults, Origin(name, [stretch])))


def _frame(content: bytes, schema: dict[str, type[pl.String]]) -> pl.DataFrame | None:
    try:
        return pl.read_ndjson(content, schema=schema) if content else pl.DataFrame(schema=schema)
    except pl.exceptions.PolarsError:
        return None


def _unlisted(cell: str) -> str | None:
    with suppress(ValueError, RecursionError):
        return cell_text(json.loads(cell))
    return cell
