"""The page at /, in a real Chromium."""

from dataclasses import replace

import polars as pl
import pytest
from browser import PHONE, chromium, fits_its_width, visit
from playwright.sync_api import expect
from services import MF, TOKEN, TOPN, running

import hushrec
from hushrec.data.catalogue import Catalogue

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script> &amp; ' + "W" * 80
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def model():
    stored = hushrec.load(TOPN)
    titles = stored.catalogue.titles.replace("Western no. 3", MARKUP)
    privacy = replace(stored.privacy, person_column=MARKUP)
    return replace(stored, catalogue=Catalogue(stored.catalogue.ids, pl.Series(titles)), privacy=privacy)


@pytest.fixture(scope="module")
def url(model, tmp_path_factory):
    model.save((folder := tmp_path_factory.mktemp("page")) / "model")
    with running(folder, "model") as service:
        yield service.url


def shows(page, model, history):
    expect(page.locator("#advice strong")).to_have_text(model.recommend(history)["title"].to_list())


def test_it_works_by_keyboard_alone(browser, url, model):
    with visit(browser, url) as page:
        shows(page, model, [])
        page.keyboard.press("Tab")
        page.keyboard.type("western no. 1")
        page.keyboard.press("Enter")
        shows(page, model, [0])
        expect(page.locator("#advice small").first).to_have_text("Because of Western no. 1")
        page.keyboard.type("comedy")
        expect(page.locator("#found button")).to_contain_text(["Comedy"] * 5)
        second = page.locator("#found button").nth(1).inner_text()
        for key in ("ArrowDown", "ArrowDown", "Space"):
            page.keyboard.press(key)
        expect(page.locator("#picks .name")).to_have_text(["Western no. 1", second])
        expect(page.locator("#found button")).to_have_count(4)
        expect(page.locator("#found button").nth(1)).to_be_focused()
        for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#picks .name")).to_have_text([second])
        expect(page.get_by_role("button", name=f"Remove {second}")).to_be_focused()
        assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie, location.href]") == [
            0,
            0,
            "",
            f"{url}/",
        ]


def test_it_works_on_a_phone_and_markup_stays_text(browser, url, model):
    with visit(browser, url, **PHONE) as page:
        page.get_by_label("Search titles").fill("onerror")
        page.locator("#found").get_by_role("button", name=f"Add {MARKUP}").tap()
        shows(page, model, [16])
        expect(page.locator("#picks .name")).to_have_text(MARKUP)
        expect(page.locator("#advice small").first).to_have_text(f"Because of {MARKUP}")
        expect(page.locator("#clauses")).to_contain_text(MARKUP)
        expect(page.locator("#clauses")).to_contain_text("epsilon 9")
        assert page.locator("main img, main script").count() == 0
        assert fits_its_width(page)
        assert min(button.bounding_box()["height"] for button in page.locator("button:visible").all()) >= 44


def test_quick_typing_on_a_slow_line_picks_what_was_typed_and_a_failure_is_shown(browser, url):
    with visit(browser, url, ["503"]) as page:
        expect(page.locator("#found button")).to_have_count(6)
        network = page.context.new_cdp_session(page)
        network.send(
            "Network.emulateNetworkConditions",
            {"offline": False, "latency": 150, "downloadThroughput": -1, "uploadThroughput": -1},
        )
        page.get_by_label("Search titles").press_sequentially("horror 2\n\ncomedy 3\nmusical")
        expect(page.locator("#picks .name")).to_have_text(["Horror no. 2", "Comedy no. 3"])
        expect(page.get_by_label("Search titles")).to_have_value("musical")
        page.route("**/recommend", lambda route: route.fulfill(status=503, body="Busy"))
        page.keyboard.press("Enter")
        expect(page.locator("#advice li")).to_have_count(0)
        expect(page.locator("#found button")).to_have_count(6)
        expect(page.get_by_role("alert")).to_contain_text("503")


def test_it_asks_for_the_token_takes_ratings_and_says_when_the_service_is_gone(browser, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    with (
        running(tmp_path, MF, "--token-file", "token") as service,
        visit(browser, service.url, ["401", "ERR_CONNECTION"]) as page,
    ):
        page.get_by_label("token").fill("wrong ✓")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        page.get_by_label("token").fill(TOKEN)
        page.keyboard.press("Enter")
        for title in ("Western no. 1", "Comedy no. 1"):
            page.get_by_label("Search titles").fill(title)
            page.locator("#found").get_by_role("button", name=f"Add {title}").click()
        page.get_by_label("Your rating of Comedy no. 1").select_option("1")
        shows(page, hushrec.load(MF), {0: 5, 1: 1})
        service.process.kill()
        service.process.wait()
        page.get_by_role("button", name="Clear").click()
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
