"""From what users type for a file to the files that it means."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from hushrec.errors import InputError

# A path, or a pandas, Polars or Arrow table. The frame libraries are not imported just to name their types.
Source = Any
Place = str | os.PathLike[str]

STANDARD_INPUT = "-"
_BOOKKEEPING = (".", "_", "~$")  # how the names of checksums, success markers and Excel's locks start


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def split_sheet(path: str) -> tuple[str, str | None]:
    """`book.xlsx#Ratings` names one sheet of a workbook."""
    match = re.fullmatch(r"(?is)(.*?\.xls[xm])#(.+)", path)
    return (match[1], match[2]) if match and not os.path.exists(path) else (path, None)


def parts_at(path: str) -> list[str]:
    """The files in a folder or that fit a pattern, in order of name with numbers by value; or else the one file."""
    if os.path.isdir(path):
        found = _files_under(path)
    elif os.path.lexists(path) or not re.search(r"[*?[]", path):
        return [path]
    else:
        typed = set(Path(path).parts)
        matches = [m for m in glob.glob(path, recursive=True) if all(map(_is_data, set(Path(m).parts) - typed))]
        found = [file for match in matches for file in _files_under(match)]
    for folder in {folder for file in found for folder in Path(file).parents}:
        if (folder / "_delta_log").is_dir():
            raise InputError(
                f"{folder} is a Delta table, whose files hold deleted rows too. Export it as plain Parquet."
            )
    return sorted(set(found), key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), name), name))


def _files_under(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    try:
        names = os.listdir(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return [file for name in names if _is_data(name) for file in _files_under(os.path.join(path, name))]


def _is_data(name: str) -> bool:
    return not name.startswith(_BOOKKEEPING)
