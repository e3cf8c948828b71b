"""A profile is obfuscated once, and its owner is shown what others can learn."""

import json
import math
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import hushrec
from hushrec import BudgetError, InputError
from hushrec.peers.book import AddressBook
from hushrec.peers.exchange import Face
from hushrec.peers.messages import Question
from hushrec.peers.owner import Owner
from hushrec.peers.profile import Profile

HISTORY = {str(item): 1 + item % 5 for item in range(200)}
RANDOM = 'replacement = "random"\nrate = 0.5\n'
HIDING = RANDOM + 'hide_items = true\nitems = "items.csv"\n'
FORMAL = 'replacement = "randomised_response"\nepsilon_per_item = 2\nitems = "items.csv"\n'


@pytest.fixture(autouse=True)
def _items():
    Path("items.csv").write_text("item,title\n" + "".join(f"{item},Film {item}\n" for item in range(600)))


def written(policy):
    Path("policy.toml").write_text(policy if "scale" in policy else f"scale = [1, 5]\n{policy}")
    return "policy.toml"


def exposed(policy, history=HISTORY, state="peer"):
    """What a peer shows when it starts."""
    with closing(Profile(state)) as profile:
        profile.check(version := profile.prepare(Owner.read(history, written(policy))))
        profile.publish(version)
    return published(state)


def published(state="peer", condition=True):
    with closing(Profile(state)) as profile:
        return dict(profile.published().shown.filter(condition).select("item", "rating").iter_rows())


def refreshed(policy, history=HISTORY):
    show(policy, history, refresh=True)
    return published()


def show(policy, history=HISTORY, **options):
    return hushrec.peer_show(history, state="peer", policy=written(policy), **options)


@pytest.mark.parametrize("policy", [RANDOM, HIDING, FORMAL])
def test_averaging_many_answers_gains_nothing(policy):
    """Fresh draws would give the truth away, so the attack is a real one."""
    items = list(HISTORY)

    def commonest(states):
        views = [exposed(policy, state=state) for state in states]
        return stats.mode([[view.get(item, 0) for item in items] for view in views]).mode

    first = exposed(policy)
    assert commonest(["peer"] * 25).tolist() == [first.get(item, 0) for item in items]
    # Each of these fails by chance less than once in 10^9.
    assert np.mean(commonest(["peer"]) == list(HISTORY.values())) < 0.82
    assert np.mean(commonest([f"fresh-{number}" for number in range(25)]) == list(HISTORY.values())) > 0.9


@pytest.mark.parametrize("policy", [RANDOM, HIDING])
def test_new_and_changed_ratings_leave_the_old_view_alone(policy):
    first = exposed(policy)
    changed = {item: 6 - rating for item, rating in HISTORY.items()} | {str(item): 5 for item in range(200, 250)}
    second = exposed(policy, changed)
    assert first.items() < second.items()
    assert second.keys() >= changed.keys()
    assert len(second) - len(first) == len(changed.keys() - first.keys()) * (2 if policy == HIDING else 1)


@pytest.mark.parametrize("withdraw", ["never", "delete"])
def test_a_rating_that_is_withdrawn_and_put_back_is_not_drawn_again(withdraw):
    first, gone = exposed(RANDOM), range(100)
    if withdraw == "never":
        second = exposed(f"{RANDOM}never = {list(gone)}")
    else:
        second = exposed(RANDOM, {item: rating for item, rating in HISTORY.items() if int(item) not in gone})
    assert second == {item: rating for item, rating in first.items() if int(item) not in gone}
    assert exposed(RANDOM) == first


@pytest.mark.parametrize("policy", [RANDOM, HIDING, FORMAL])
def test_items_in_never_are_never_shown(policy):
    assert not any(int(item) % 2 for item in exposed(f"{policy}never = {list(range(1, 600, 2))}"))


def test_decoys_are_as_many_as_the_ratings_and_look_like_them():
    shown = exposed(HIDING, HISTORY | {"unlisted": 5})
    real, made_up = ([rating for item, rating in shown.items() if (item in HISTORY) == kind] for kind in (True, False))
    assert (len(real), sorted(real)) == (200, sorted(made_up))
    assert exposed(HIDING, {}) == shown


def test_under_randomised_response_the_whole_profile_is_frozen_and_a_refresh_is_charged():
    first = exposed(FORMAL)
    assert exposed(FORMAL, {"300": 5}) == first
    assert (show(FORMAL).epsilon_per_item, show(FORMAL).epsilon_profile, show(FORMAL).epsilon_spent) == (2, 1200, 1200)
    again = show(FORMAL, refresh=True)
    assert exposed(FORMAL) != first
    assert again.epsilon_spent == 2400
    assert "With the earlier profiles it is 2,400" in again.guarantee

    hushrec.budget("peer/ledger.sqlite", cap=3000, delta=0)
    second = exposed(FORMAL)
    with pytest.raises(BudgetError):
        show(FORMAL, refresh=True)
    assert exposed(FORMAL) == second


def test_a_draft_follows_the_history_and_the_policy_and_is_what_is_then_exposed():
    assert show('replacement = "neutral"\nrate = 0').counts["certain"] == 200
    assert show(FORMAL, {"1": 5, "2": 3}).epsilon_spent == 0
    draft = show(FORMAL).profile.drop_nulls("shown")
    assert exposed(FORMAL) == dict(zip(draft["item"], draft["shown"], strict=True))


def test_a_changed_policy_needs_a_refresh_which_never_goes_back_to_the_truth():
    exposed('replacement = "neutral"\nrate = 1')
    other = 'replacement = "positive"\nrate = 0.5'
    with pytest.raises(InputError, match="another `replacement`, `rate`"):
        exposed(other)
    assert set(refreshed(other).values()) == {3, 5}
    assert "An earlier profile had no guarantee" in show(FORMAL).guarantee
    assert show(FORMAL, refresh=True).epsilon_spent == math.inf


def test_a_lower_rate_blurs_nothing_and_a_higher_one_only_the_difference():
    ones, positive = dict.fromkeys(range(4000), 1), 'replacement = "positive"\nrate = '
    first = exposed(f"{positive}0.5", ones)
    assert refreshed(f"{positive}0.4", ones) == refreshed(f"{positive}0.4\nsend = 3", ones) == first
    share = np.mean([rating == 5 for rating in refreshed(f"{positive}0.52", ones).values()])
    assert share == pytest.approx(0.5 + 0.5 * 0.2, abs=0.05)  # 6.4 deviations


@pytest.mark.parametrize("policy", [RANDOM, HIDING, FORMAL])
def test_show_publishes_nothing(policy):
    first = exposed(policy)
    for history in ({}, HISTORY | {"599": 5}, {str(item): 5 for item in range(300, 400)}):
        show(policy, history)
    show(FORMAL.replace("2", "9"))
    assert published() == exposed(policy) == first
    assert hushrec.budget("peer/ledger.sqlite").runs == 1


def test_a_refresh_withdraws_an_item_and_show_remembers_that_it_was_seen():
    exposed(RANDOM)
    assert "to withdraw: 1" in show(f"{RANDOM}never = [50]").pending
    assert "50" not in refreshed(f"{RANDOM}never = [50]")
    assert show(f"{RANDOM}never = [50]").counts["withdrawn"] == 1


def test_turning_on_decoys_brings_back_nothing_that_was_withdrawn():
    exposed(RANDOM, HISTORY | {"unlisted": 5})
    fewer = {item: rating for item, rating in HISTORY.items() if int(item) >= 50}
    shown = refreshed(f"{HIDING}never = [50]", fewer | {"unlisted": 5})
    assert not shown.keys() & {"unlisted", *map(str, range(51))}
    assert len(shown) == 2 * 149


@pytest.mark.parametrize("policy", [HIDING, FORMAL])
def test_items_that_leave_the_list_are_withdrawn(policy):
    first = exposed(policy)
    Path("items.csv").write_text("\n".join(map(str, range(100))))
    assert exposed(policy) == {item: rating for item, rating in first.items() if int(item) < 100}


def test_questions_hold_the_same_part_as_the_profile_grows():
    exposed(f"{RANDOM}send = 50")
    first = published(condition="sent")
    exposed(f"{RANDOM}send = 50", HISTORY | {"0a": 5, "1a": 1})
    assert (len(first), published(condition="sent")) == (50, first)


def test_a_history_with_other_ids_is_not_published_unasked():
    first = exposed(RANDOM)
    with pytest.raises(InputError, match="ids written as before"):
        exposed(RANDOM, {f"0{item}": rating for item, rating in HISTORY.items()})
    assert published() == first


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")])
@pytest.mark.parametrize("name", ["profile", "ledger"])
def test_a_lost_file_does_not_lead_to_a_second_view(lose, name):
    exposed(RANDOM)
    lose(Path(f"peer/{name}.sqlite"))
    for _ in range(2):
        with pytest.raises(hushrec.HushrecError, match="Restore it"):
            exposed(RANDOM)


def test_what_others_were_once_certain_of_stays_so():
    exposed('replacement = "neutral"\nrate = 0')
    counts = show(HIDING, refresh=True).counts
    assert counts["certain"] + counts["seen before"] == 200
    thumbs = hushrec.peer_show(
        {1: 0, 2: 1}, state="thumbs", policy={"scale": (0, 1), "replacement": "random", "rate": 1, "target": "moderate"}
    )
    assert thumbs.profile.rows() == [(1, 0, 0, "certain"), (2, 1, 1, "certain")]


@pytest.mark.parametrize(
    ("before", "after"), [(FORMAL, RANDOM), (HIDING, RANDOM), (RANDOM, f"scale = [1, 5]\nstep = 0.5\n{RANDOM}")]
)
def test_a_change_that_would_give_a_second_view_is_refused(before, after):
    first = exposed(before)
    with pytest.raises(InputError, match="Restore"):
        refreshed(after)
    assert exposed(before) == first


def test_crafted_questions_reveal_only_the_obfuscated_profile():
    """Two owners who differ in every rating, and in what they have added since, answer alike."""
    exposed(FORMAL)
    shutil.copytree("peer", "twin")
    random, faces = np.random.default_rng(0), []
    for state, history in (("peer", HISTORY), ("twin", {str(item): 3 for item in range(100, 400)})):
        shown = exposed(FORMAL, history, state)
        with closing(Profile(state)) as profile:
            faces.append(Face(profile.published().shown, (1, 5), profile.peer_id))
    mean = np.mean(list(shown.values()))
    norm = np.linalg.norm(np.array(list(shown.values())) - mean)
    for item in map(str, random.choice(600, 100)):
        # The similarity to this question is a multiple of the peer's own deviation on the item.
        question = Question((1, 5), {item: 1e6, "nothing": -1e6}, [item, "nothing"])
        first, second = (face.answer(question, []) for face in faces)
        assert first == second
        assert first.similarity * norm * math.sqrt(2) + first.mean == pytest.approx(shown.get(item, mean), abs=1e-4)
        assert first.ratings == {key: shown[key] for key in [item] if key in shown}


def test_the_owner_is_shown_what_others_can_be_certain_of(cli):
    Path("history.csv").write_text("item,rating\n1,1\n2,5\n3,3\n4,4\n5,2\n6,\n")
    policy = written('replacement = "neutral"\nrate = 1\ntarget = "extreme"\nnever = [5, "typo"]')
    done = cli(f"peer show history.csv --state peer --policy {policy} --json")
    facts = json.loads(done.out)
    assert [tuple(row.values()) for row in facts["profile"]] == [
        ("1", 3, 1, "replaced"),
        ("2", 3, 5, "replaced"),
        ("3", 3, 3, "true"),
        ("4", 4, 4, "certain"),
        ("5", None, 2, "withheld"),
    ]
    assert (facts["truthful"], facts["epsilon_profile"]) == ({"extreme": [0, 2], "moderate": [2, 3]}, None)
    assert "'typo'" in done.err
    text = " ".join(cli(f"peer show history.csv --state peer --policy {policy}").out.split())
    for said in ("No formal guarantee", "others can tell that you rated every one", "0 of your 2 extreme"):
        assert said in text


@pytest.mark.parametrize("policy", [RANDOM, HIDING, FORMAL])
def test_an_empty_history_has_a_profile_too(policy):
    assert "What others can learn" in str(show(policy, {}))


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("", "replacement"),
        ('replacement = "random"', "takes `rate`"),
        ('replacement = "random"\nrate = 30', "rate"),
        ('replacement = "random"\nrate = nan', "rate"),
        ('replacement = "lies"\nrate = 0.3', "lies.*Choose from positive"),
        ('replacement = "distribution"\nrate = 0.3', "needs it"),
        ('replacement = "distribution"\nrate = 0.3\ndistribution = [1, 2]', "5 ratings"),
        (RANDOM + "nevr = [1]", "unknown field `nevr`"),
        (RANDOM + "hide_items = true", "needs `items`"),
        (RANDOM + "epsilon_per_item = 1", "no `epsilon_per_item`"),
        (RANDOM + "never = " + "[" * 5000, "cannot be used"),
        (RANDOM + 'never = ["050"]', "the history has '50'"),
        (FORMAL + "rate = 0.3", "no `rate`"),
        (f"scale = [5, 1]\n{RANDOM}", "lowest rating and then"),
        (f"scale = [0.5, 5]\n{RANDOM}", "set `step`"),
        (f"scale = [1, 4]\n{RANDOM}", "off the scale"),
    ],
)
def test_a_bad_policy_is_refused_and_nothing_is_stored(policy, cause):
    with pytest.raises(InputError, match=cause):
        show(policy)
    assert not Path("peer").exists()


@pytest.mark.parametrize("action", ["serve", "ask", "show"])
def test_a_peer_with_no_policy_refuses_to_start(cli, action):
    Path("history.csv").write_text("item,rating\n1,1\n")
    done = cli(f"peer {action} history.csv --state peer")
    assert (done.status, "needs a --policy" in done.err) == (1, True)


def test_state_of_format_1_shows_what_it_showed():
    formats = Path(__file__).parents[1] / "formats"
    shutil.copytree(formats / "peer-1", "peer")
    assert exposed(HIDING, {"1": 5, "2": 3}) == json.loads((formats / "peer-1.json").read_text())
    assert hushrec.budget("peer/ledger.sqlite").runs == 1
    with closing(AddressBook("peer")) as book:
        assert book.to_pass_on() == ["http://127.0.0.1:8451"]


def test_a_stored_profile_whose_ids_end_in_a_point_and_zero_is_not_drawn_again():
    first = exposed(RANDOM)
    with closing(Profile("peer")) as profile:
        cells = [[f"{item}.0", *rest] for item, *rest in json.loads(profile.row("SELECT cells FROM versions")[0])]
        profile.rows("UPDATE versions SET cells = ?, source = x'00'", json.dumps(cells).encode())
    assert exposed(RANDOM, {f"{item}.0": rating for item, rating in HISTORY.items()}) == first
