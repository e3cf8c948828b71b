"""Find items by their titles."""

import numpy as np
import polars as pl

from hushrec.models.model import Model


class TitleIndex:
    """Ignores case and accents. An item with no title goes by its id."""

    def __init__(self, model: Model) -> None:
        ids, titles = model.catalogue.ids, model.catalogue.titles
        table = pl.DataFrame({"id": ids, "text": _folded(ids if titles is None else titles.fill_null(ids))})
        order = np.argsort(-model.scorer.popularity, kind="stable")
        self._table = table.with_row_index("position")[order[model.offered[order]]]

    def find(self, query: str, n: int) -> list[int]:
        """The item with that id; then titles in which each word starts a word; then those that hold them anywhere."""
        words, text = _folded(pl.Series([query]))[0].split(), pl.col("text")
        is_id = pl.col("id") == query.strip()
        if not words:
            return self._table.filter(is_id | (not query.strip()))["position"].head(n).to_list()
        holds, starts = (
            pl.all_horizontal(text.str.contains(space + word, literal=True) for word in words) for space in ("", " ")
        )
        found = self._table.filter(is_id | holds).sort(~is_id, ~starts, maintain_order=True)
        return found["position"].head(n).to_list()


def _folded(texts: pl.Series) -> pl.Series:
    bare = texts.str.normalize("NFKD").str.replace_all(r"[\p{Mn}'\u2019]", "").str.to_lowercase()
    return " " + bare.str.replace_all(r"\W+", " ")
