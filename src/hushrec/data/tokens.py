"""Cells as sets of tokens. What a cell gives depends on it alone, and not on how its column is typed."""

import polars as pl

from hushrec.data.origins import Origin
from hushrec.data.values import as_text

# A part's text, by which to group people: 7.0 is 7.
GROUP_NAME = pl.col("text").str.replace(r"^(-?\d+)\.0+$", "$1")


def parts_of(column: pl.Series, origin: Origin) -> pl.DataFrame:
    """`row`, `text` and perhaps `number`, for each entry of a list and each part between bars. Blanks are left out."""
    rows = column.to_frame("cell").with_row_index("row")
    if isinstance(column.dtype, pl.List | pl.Array):
        rows = rows.explode("cell")
    if isinstance(rows["cell"].dtype, pl.Datetime):
        rows = rows.with_columns(pl.col("cell").dt.cast_time_unit("us"))
    text = as_text(rows["cell"], origin, "attributes").str.to_lowercase().str.split("|")
    parts = rows.select("row", text=text).explode("text").with_columns(pl.col("text").str.strip_chars())
    number = pl.col("text").cast(pl.Float64, strict=False)
    parts = parts.filter(pl.col("text") != "", number.is_not_nan().fill_null(True))
    return parts.with_columns(number=pl.when(number.is_finite()).then(number))
