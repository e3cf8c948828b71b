"""One page that opens offline. All text is escaped, and the page may load and run nothing."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined


class Section(NamedTuple):
    """`chart` is SVG, which `chart_text` describes. Each row of `table` maps column titles to text."""

    title: str
    paragraphs: Sequence[str]
    chart: bytes | None = None
    chart_text: str = ""
    table: Sequence[Mapping[str, str]] = ()


def page(title: str, note: str, sections: Sequence[Section]) -> str:
    templates = Environment(loader=PackageLoader("hushrec.reports", ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return templates.get_template("page.html").render(title=title, note=note, sections=sections)
