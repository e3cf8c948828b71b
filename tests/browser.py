"""A real Chromium, in which any error or any request beyond the page's own origin fails the test."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("there is no Chromium on the PATH, or in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@contextmanager
def visit(browser, url, expected=(), **options):
    """`expected` are parts of complaints that are no fault."""
    with browser.new_context(**options) as context:
        page, complaints = context.new_page(), []
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((url, "data:")) or complaints.append(sent.url))
        page.goto(url)
        yield page
    assert [text for text in complaints if not any(part in text for part in expected)] == []


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
