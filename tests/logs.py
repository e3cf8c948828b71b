"""Write small files, and see what was read from them."""

import math
from pathlib import Path

import openpyxl


def written(text, name="log.csv", encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
    return name


def workbook(name="book.xlsx", **sheets):
    """By another library than those that hushrec reads and writes with."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


def cleaned(log, unrated=None):
    rows = log.histories(log.items, unrated)
    keys = zip(log.users.gather(rows.owners()), log.items.ids.gather(rows.items), strict=True)
    return {key: None if math.isnan(rating) else rating for key, rating in zip(keys, rows.ratings, strict=True)}


def as_given(log):
    """Each row's user and item, in the file's order."""
    people, items = log.in_source_order()
    return list(zip(log.users.gather(people), log.items.ids.gather(items), strict=True))
