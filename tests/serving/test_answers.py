"""The service's answers, against the command line's."""

import hashlib
import random
import weakref
from dataclasses import replace

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from services import FORMATS, MF, SAMPLES, TOKEN, TOPN, Inside

import hushrec
from hushrec.data.catalogue import Catalogue
from hushrec.models.topn import TopN
from hushrec.serving import messages

every_model = pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)


@pytest.fixture
def topn(tmp_path):
    return Inside(TOPN, tmp_path)


@pytest.mark.parametrize("name", ["topn", "mf"])
def test_events_are_weighed_as_a_files_are_and_retired_items_are_not_found(name, tmp_path):
    model = hushrec.catalogue(FORMATS / f"{name}-3.safetensors", items=range(1, 400), output="model")
    kinds, service = ["view", "Purchase", "", None, "view", "purchase"], Inside(tmp_path / "model", tmp_path / "own")
    history = [
        {"item": k % 5, "rating": 5 - k // 4, "timestamp": 1e9 + 1e7 * k, "event": e} for k, e in enumerate(kinds)
    ]
    found, expected = service.post("/recommend", {"history": history}).json()["items"], model.recommend(history)
    assert [entry["score"] for entry in found] == pytest.approx(expected["score"].to_list(), rel=1e-5)
    assert (
        "'gift' is none of" in service.post("/recommend", {"history": [{"item": 1, "event": "gift"}]}).json()["error"]
    )
    assert "0" not in [entry["item"] for entry in service.post("/search", {"query": "0"}).json()["items"]]


def histories(seed):
    """With repeats, unknown items, gaps, and times out of order. They are in history.csv too."""
    draw = random.Random(seed)
    people = [
        [
            {
                "item": draw.choice([*map(str, range(16)), "007", "other", " 3 "]),
                "rating": draw.choice([1, 2.5, 4, 5, 5, None]) if row else 5,
                "timestamp": draw.choice([None, "", "-5", 5, 7.5, 1e9, "2001-09-09", "2001-09-09T03:00:00+02:00"])
                if timed
                else None,
            }
            for row in range(draw.randint(1, 14))
        ]
        for timed in (True, False) * 8
    ]
    rows = [{"user": user, **event} for user, events in enumerate(people) for event in events]
    pl.DataFrame(rows, dict.fromkeys(rows[0], pl.String), strict=False).write_csv("history.csv")
    return people


def assert_same(answers, rows, figure="score"):
    for user, answer in enumerate(answers):
        assert answer.status_code == 200, answer.text
        got, expected = answer.json()["items"], [row for row in rows if row.get("user", "0") == str(user)]
        assert [entry["item"] for entry in got] == [row["item"] for row in expected]
        assert [e[figure] for e in got] == pytest.approx([float(row[figure]) for row in expected], rel=1e-5, abs=1e-6)
        for entry, row in zip(got, expected, strict=True):
            reasons = [row[name] for name in row if name.startswith("because") and row[name]]
            assert [own["item"] for own in entry.get("because", [])] == reasons


@every_model
@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("", {}),
        ("-n 1000 --explain", {"n": 1000, "explain": True}),
        (
            "-n 4 --explain --allow-seen --exclude some.csv",
            {"n": 4, "explain": True, "allow_seen": True, "exclude": [0, "8", "x"]},
        ),
        ("--only more.csv --exclude some.csv", {"only": ["0", 1, 2, 9, 15], "exclude": [0, "8", "x"]}),
    ],
)
def test_lists_are_the_command_lines(path, options, fields, cli, tmp_path):
    (tmp_path / "some.csv").write_text("item\n0\n8\nx\n")
    (tmp_path / "more.csv").write_text("item\n0\n1\n2\n9\n15\n")
    requests = [("POST", "/recommend", {"json": {"history": own, **fields}}) for own in histories(path.name + options)]
    assert_same(Inside(path, tmp_path).together(requests), cli(f"recommend {path} history.csv {options}").rows)


@every_model
def test_predictions_and_similar_items_are_the_command_lines(path, cli, tmp_path):
    people, items, service = histories(path.name), ["9", "nothing", "0", "3", "9"], Inside(path, tmp_path)
    pl.DataFrame([{"user": user, "item": item} for user in range(len(people)) for item in items]).write_csv("pairs.csv")
    answers = service.together([("POST", "/predict", {"json": {"history": own, "items": items}}) for own in people])
    assert_same(answers, cli(f"predict {path} history.csv pairs.csv").rows, "prediction")
    for answer in (service.post("/similar", {"item": 8, "n": 5}), service.get("/similar?item=8&n=5")):
        assert_same([answer], cli(f"similar {path} 8 -n 5").rows)


@pytest.mark.parametrize("name", ["hybrid-ratings", "hybrid-topn"])
def test_attributes_count_as_on_the_command_line(name, cli, tmp_path):
    stored = hushrec.load(FORMATS / f"{name}-2.safetensors")
    side = hushrec.data.people.read_people({"side": 1}).traits.values
    traits = sorted([*side, *range(len(stored.scorer.arrays["traits"]) - len(side))])
    replace(stored, scorer=type(stored.scorer)(stored.scorer.arrays | {"traits": traits}, 16)).save("model")
    (tmp_path / "history.csv").write_text("user,item,rating\n0,3,5\n")
    (tmp_path / "people.csv").write_text("user,side\n0,1\n")
    service, history = Inside(tmp_path / "model", tmp_path / "own"), [{"item": 3, "rating": 5}]
    answer = service.post("/recommend", {"history": history, "attributes": {"side": 1}})
    assert_same([answer], cli("recommend model history.csv --people people.csv").rows)
    assert "knows none" in service.post("/recommend", {"history": [], "attributes": {"sied": 1}}).json()["notes"][0]
    assert answer.json() != service.post("/recommend", {"history": history}).json()


def test_requests_that_are_scored_together_do_not_touch_each_other(topn):
    draw = random.Random(0)
    bodies = [
        {
            "history": draw.sample(range(40), draw.randint(0, 5)),
            "n": draw.randint(1, 40),
            "exclude": draw.sample(range(40), 9),
        }
        | {"only": draw.choice([None, draw.sample(range(40), 9)])}
        | {name: draw.random() < 0.5 for name in ("explain", "allow_seen", "titles")}
        for _ in range(300)
    ]
    bodies[7] = {"history": [{"item": 1, "rating": 9}]}
    together = topn.together([("POST", "/recommend", {"json": body}) for body in bodies])
    assert [answer.text for answer in together] == [topn.post("/recommend", body).text for body in bodies]
    assert [answer.status_code for answer in together].count(200) == 299


def test_a_replaced_model_is_freed_at_once(topn):
    assert topn.post("/recommend", {"history": [1]}).is_success
    assert topn.post("/predict", {"history": [1], "items": [2]}).is_success
    scorer = weakref.ref(topn.editions.current.model.scorer)
    topn.editions.current = None
    assert scorer() is None


def test_the_plain_answer_has_only_items_and_scores(topn):
    answer = topn.post("/recommend", {"history": [{"item": "0", "rating": 5}, {"item": "8", "rating": 4}], "n": 1})
    assert answer.json() == {"items": [{"item": "16", "score": pytest.approx(0.437939, rel=1e-4)}]}
    assert answer.headers["Cache-Control"] == "no-store"
    assert topn.post("/recommend", {"history": [0, 8], "titles": True}).json()["items"][0]["title"] == "Western no. 3"


def test_notes_say_why_a_list_is_not_personal(topn, tmp_path):
    assert "knows none" in topn.post("/recommend", {"history": ["007"]}).json()["notes"][0]
    assert "`exclude`" in topn.post("/recommend", {"history": [], "exclude": ["x"]}).json()["notes"][0]
    assert topn.post("/recommend", {"history": [], "only": []}).json() == {"items": []}
    assert "no ratings" in Inside(MF, tmp_path / "mf").post("/recommend", {"history": [1]}).json()["notes"][0]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/recommend", b"", 400, "not JSON"),
        ("/recommend", b'{"history": [', 400, "not JSON"),
        ("/recommend", b'{"history": ["\xff"]}', 400, "UTF-8"),
        ("/recommend", b'{"history": [{"item": 1, "rating": NaN}]}', 400, "not JSON"),
        ("/recommend", b"[" * 500_000, 422, "object"),
        ("/recommend", b" " * (messages.MOST_BODY_BYTES + 1), 413, "1,048,576 bytes"),
        ("/recommend", {}, 422, "history"),
        ("/recommend", {"history": [], "n": 0}, 422, "$.n"),
        ("/recommend", {"history": [], "n": 1001}, 422, "1000"),
        ("/recommend", {"history": [], "N": 1}, 422, "unknown field `N`"),
        ("/recommend", {"history": [1] * 10_001}, 422, "10000"),
        ("/recommend", {"history": [], "exclude": [1] * 10_001}, 422, "$.exclude"),
        ("/recommend", {"history": [1, {"item": 1, "rating": 6}]}, 422, "off the scale of 1 to 5 - at `$.history[1]`"),
        ("/recommend", {"history": [{"item": 1, "rating": "4"}]}, 422, "$.history[0].rating"),
        ("/recommend", {"history": [1, {"item": 1, "timestamp": "3/4/2020"}]}, 422, "`$.history`, row 1: the date"),
        ("/recommend", {"history": [1.5]}, 422, "$.history[0]"),
        ("/recommend", {"history": [" "]}, 422, "blank - at `$.history`"),
        ("/recommend", {"history": [], "attributes": {"age": 3}}, 422, "hybrid"),
        ("/predict", {"history": [1], "items": [2]}, 422, "no ratings"),
        ("/predict", {"history": []}, 422, "items"),
        ("/similar", {"item": "007"}, 404, "no such item"),
        ("/health", {}, 405, "/openapi.json"),
        ("/nowhere", {}, 404, "/openapi.json"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(path, body, status, words, tmp_path):
    answer = Inside(MF, tmp_path).post(path, **{"content" if isinstance(body, bytes) else "body": body})
    assert answer.status_code == status
    assert words in answer.json()["error"]


def test_a_request_at_every_limit_is_answered(topn):
    many = [str(number) for number in range(20, 10_020)]
    answer = topn.post(
        "/recommend", {"history": many, "exclude": many, "only": ["0", *many[1:]], "n": 1000, "explain": True}
    )
    assert [entry["item"] for entry in answer.json()["items"]] == ["0"]


def test_a_body_of_no_stated_length_has_the_same_limit(topn):
    async def endless():
        while True:
            yield b" " * 4096

    assert topn.post("/recommend", content=endless()).status_code == 413


def test_a_fault_fails_one_request_and_logs_nothing_of_it(topn, monkeypatch, caplog):
    tastes = TopN.tastes

    def faulty(self, block):
        if (block.ratings == 1.25).any():
            raise KeyError(block.ratings.max())
        return tastes(self, block)

    monkeypatch.setattr(TopN, "tastes", faulty)
    bodies = [{"history": [{"item": 1, "rating": rating}]} for rating in (5, 1.25, 4)]
    assert [a.status_code for a in topn.together([("POST", "/recommend", {"json": b}) for b in bodies])] == [
        200,
        500,
        200,
    ]
    assert "KeyError" in caplog.text
    assert "1.25" not in caplog.text


def test_the_token_guards_all_but_health_the_spec_and_the_empty_page(tmp_path):
    service = Inside(TOPN, tmp_path, TOKEN)
    paths = service.get("/openapi.json").json()["paths"]
    requests = [
        (method.upper(), path) for path in paths for method in paths[path] if path not in ("/health", "/openapi.json")
    ]
    assert len(requests) == 8
    for header in (
        {},
        {"Authorization": f"Bearer {TOKEN}x"},
        {"Authorization": TOKEN},
        {"Authorization": b"Bearer \xff"},
    ):
        answers = service.together([(*request, {"headers": header}) for request in requests])
        assert {(answer.status_code, answer.headers["WWW-Authenticate"]) for answer in answers} == {(401, "Bearer")}
    assert service.get("/model", headers={"Authorization": f"bearer {TOKEN}"}).status_code == 200
    assert service.get("/health").status_code == service.get("/").status_code == 200


def test_the_file_and_the_statement_are_the_models(topn, cli):
    answer = topn.get("/model")
    assert answer.content == TOPN.read_bytes()
    assert answer.headers["ETag"] == f'"{hashlib.sha256(answer.content).hexdigest()}"'
    assert topn.get("/model", headers={"If-None-Match": answer.headers["ETag"]}).status_code == 304
    assert topn.get("/model", headers={"If-None-Match": '"old"'}).status_code == 200
    privacy = topn.get("/privacy").json()
    assert cli(f"inspect {TOPN}").out.endswith(f"\n{privacy['statement']}\n")
    assert (privacy["epsilon"], privacy["trust"], privacy["private"]) == (9, "federated", True)


def test_a_model_that_is_not_private_says_so_and_is_not_given_out(ratings, tmp_path):
    hushrec.train(ratings, epsilon=float("inf"), output="model")
    service = Inside(tmp_path / "model", tmp_path / "own")
    assert service.get("/model").status_code == 403
    assert service.get("/privacy").json()["epsilon"] == "inf"
    assert service.get("/health").json()["private"] is False


def test_metrics_count_requests_and_do_not_grow_with_strange_ones(topn):
    topn.together([("POST", "/recommend", {"json": {"history": [1], "n": n}}) for n in (0, 1, 2)])
    topn.together([("GET", f"/secret-{number}", {}) for number in range(5)])
    text = topn.get("/metrics").text
    found = {(s.name, *s.labels.values()): s.value for f in text_string_to_metric_families(text) for s in f.samples}
    assert [
        found["hushrec_requests_total", *key]
        for key in [("/recommend", "200"), ("/recommend", "422"), ("other", "404")]
    ] == [2, 1, 5]
    assert (found["hushrec_request_seconds_count", "/recommend"], found["hushrec_model_epsilon",]) == (3, 9)
    assert "secret" not in text


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("the MATRIX", ["Matrix, The"]),
        ("amelie", ["Amélie"]),
        ("oceans 11", ["Ocean's 11"]),
        ("art", ["Art House", "Heart"]),
        ("千尋", ["千と千尋の神隠し"]),
        ("(.*", []),
        ("13", [None]),
    ],
)
def test_search_finds_titles_as_people_type_them(query, expected, tmp_path):
    model, titles = (
        hushrec.load(TOPN),
        ["Heart", "Matrix, The", "Amélie", "Ocean's 11", "千と千尋の神隠し", *[None] * 34, "Art House"],
    )
    replace(model, catalogue=Catalogue(model.catalogue.ids, pl.Series(titles))).save("model")
    found = Inside(tmp_path / "model", tmp_path / "own").post("/search", {"query": query}).json()["items"]
    assert [entry.get("title") for entry in found] == expected
