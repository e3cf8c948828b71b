"""One page that opens offline. All text is escaped, and the page may load and run nothing."""

import base64
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from hushrec.reports.sections import Section, word_columns


def page(title: str, note: str, sections: Sequence[Section]) -> str:
    templates = Environment(loader=PackageLoader("hushrec.reports", ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.filters["word_columns"] = word_columns
    return templates.get_template("page.html").render(title=title, note=note, sections=sections)
