"""What each of the page's controls may and may not do. One server answers all these tests."""

import re

import pytest
from pages import TABLE, chromium, label_current, make_workspace, open_tab, saved, serving, true_class
from playwright.sync_api import expect

from actune.classifier.estimates import AccuracyEstimate
from actune.data.folders.page_table import PageTable, read_page_table, write_page_table
from actune.labelling.advisor import Advice
from actune.labelling.memory import Memory, Point
from actune.labelling.outlook import outlook

from helpers import free_port
from samples import CLASSES

pytestmark = pytest.mark.xdist_group("page")
BROUGHT = 30


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = make_workspace(tmp_path_factory.mktemp("page"), BROUGHT, count=120)
    with chromium() as browser, serving(root, free_port()) as address:
        yield root, browser, address


@pytest.fixture
def root(served):
    return served[0]


@pytest.fixture
def tab(served):
    root, browser, address = served
    write_page_table(PageTable({}, tuple(CLASSES)), root / TABLE)
    tab, errors = open_tab(browser, address), []
    tab.on("pageerror", errors.append)
    expect(tab.locator("#accept-page")).to_be_enabled()
    yield tab
    tab.close()
    assert not errors


def names_shown(tab):
    return tab.locator("#cards .aside").all_text_contents()


def keys(tab):
    return dict(zip(*(tab.locator(f".choose {part}").all_text_contents() for part in ("span", "kbd")), strict=True))


def enter(tab, box, text):
    tab.locator(box).fill(text)
    tab.keyboard.press("Enter")


def test_a_double_click_or_a_second_key_accepts_nothing_unseen(tab, root):
    def deal_with_the_random_images():
        for place in (3, 7, 11):
            tab.locator("#cards img").nth(place).click()
            label_current(tab)

    deal_with_the_random_images()
    first = names_shown(tab)
    tab.clock.install()
    tab.clock.pause_at(tab.evaluate("Date.now() / 1000 + 60"))
    tab.locator("#accept-page").dblclick()
    expect(tab.locator("figure.done")).to_have_count(0)
    for key in "ag":
        tab.keyboard.press(key)
    assert saved(tab, root).keys() == set(first)
    tab.clock.resume()
    tab.locator("#accept").dblclick()
    assert len(saved(tab, root)) == len(first) + 1


def test_a_guess_does_not_replace_a_label(tab, root):
    name = label_current(tab, off_by=1)
    for key in ("ArrowLeft", "g", "a"):
        tab.keyboard.press(key)
    assert saved(tab, root)[name] == CLASSES[(true_class(name) + 1) % 3]


def test_a_held_key_undoes_one_step_and_that_can_be_redone(tab, root):
    names = [label_current(tab) for _ in range(3)]
    whole = saved(tab, root)
    tab.keyboard.down("Control")
    for _ in range(5):
        tab.keyboard.down("z")
    tab.keyboard.up("z")
    tab.keyboard.up("Control")
    assert list(saved(tab, root)) == names[:2]
    tab.keyboard.press("u")
    tab.keyboard.press("Control+Shift+z")
    tab.keyboard.press("r")
    assert saved(tab, root) == whole
    expect(tab.locator("figure.done")).to_have_count(3)


def test_a_key_straight_after_an_undo_labels_the_image_that_comes_back(tab, root):
    name = label_current(tab, off_by=1)
    keys = ["u", str(1 + true_class(name))]  # both at once, before the server can answer the first
    press = "key => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    tab.evaluate(f"keys => keys.forEach({press})", keys)
    assert saved(tab, root) == {name: CLASSES[true_class(name)]}


def test_a_second_tab_replaces_a_label_only_after_saying_so(tab, root, served):
    other = open_tab(*served[1:])
    name = other.locator("figure.current .aside").text_content()
    enter(tab, "#file", name)
    expect(tab.locator("#title")).to_contain_text(name)
    tab.locator("#cards figure", has=tab.get_by_text(name, exact=True)).click()
    label_current(tab)
    first = saved(tab, root)
    for key in ("ArrowRight", "s", "u", "ArrowLeft"):  # an undo of its own does not count as having seen that label
        other.keyboard.press(key)
    saved(other, root)
    label_current(other, off_by=1)
    expect(other.locator("#error")).to_contain_text(f"Another tab has labelled {name} as {first[name]}")
    assert read_page_table(root / TABLE).decisions[name].label == first[name]
    other.keyboard.press("ArrowLeft")
    label_current(other, off_by=1)
    assert saved(other, root) == {name: CLASSES[(true_class(name) + 1) % 3]}
    other.close()


def test_adding_a_class_labels_nothing_and_makes_no_twin(tab, root):
    enter(tab, "#class-name", "forest")
    for typed in ("forest", "/forest", "Forest"):
        enter(tab, "#class-name", typed)
        expect(tab.locator("#error")).to_contain_text("already a class 'forest'")
        tab.locator("#dismiss").click()
    assert not saved(tab, root) and read_page_table(root / TABLE).classes == (*CLASSES, "forest")

    names = names_shown(tab)
    tab.keyboard.type("/fore\n")
    tab.locator("#class-name").focus()
    tab.keyboard.type("/forest\n")
    assert saved(tab, root) == dict.fromkeys(names[:2], "forest")
    tab.keyboard.type("/sea\n")
    expect(tab.locator("#error")).to_contain_text("There is no class “sea”")


def test_a_merge_moves_no_key(tab, root, served):
    for name in ("forest", "sea"):
        enter(tab, "#class-name", name)
    expect(tab.locator(".choose")).to_have_count(5)
    before = keys(tab)
    tab.on("dialog", lambda dialog: dialog.accept(CLASSES[0]))
    tab.locator(".rename").nth(3).click()
    expect(tab.locator(".choose")).to_have_count(4)
    other = open_tab(*served[1:])
    expect(other.locator(".choose")).to_have_count(4)
    assert keys(tab) == keys(other) == {name: key for name, key in before.items() if name != "forest"}
    tab.keyboard.press(before["forest"])
    tab.keyboard.press(before["sea"])
    assert list(saved(tab, root).values()) == ["sea"]
    for _ in range(2):
        tab.keyboard.press("u")
    expect(tab.locator(".choose")).to_have_count(5)
    assert keys(tab) == before
    other.close()


def test_many_images_are_found_selected_and_labelled_at_once(tab, root):
    tab.locator(".see").first.click()
    expect(tab.locator("#title")).to_contain_text("You see 10 of 10")
    first = names_shown(tab)[0]
    enter(tab, "#file", first.upper())
    expect(tab.locator("#title")).to_contain_text("Only names with")
    assert all(first in name and not true_class(name) for name in names_shown(tab))

    tab.keyboard.press("l")
    expect(tab.locator("#title")).to_contain_text("You see 24 of 120")
    assert names_shown(tab)[0] == first
    tab.keyboard.press("m")
    expect(tab.locator("#cards figure")).to_have_count(48)
    tab.locator("#cards img").nth(3).click(modifiers=["Shift"])
    tab.locator("#cards input").nth(30).check()
    tab.keyboard.press("2")
    assert saved(tab, root) == dict.fromkeys([*names_shown(tab)[:4], names_shown(tab)[30]], CLASSES[1])
    assert "chance" not in {each.picked_by for each in read_page_table(root / TABLE).decisions.values()}
    tab.keyboard.press("u")
    assert not saved(tab, root)


def test_polling_outlives_a_new_page_and_a_bad_answer_and_a_failed_save_is_tried_again(tab, root):
    def with_a_card_that_is_gone(route):
        state = route.fetch().json()
        route.fulfill(json=state | {"cards": [{"id": "gone"}], "skipped": 7})

    tab.route("**/api/state", with_a_card_that_is_gone)
    expect(tab.locator("#skipped")).to_have_text("7")
    tab.route("**/api/state", lambda route: route.abort())
    expect(tab.locator("#outage")).to_contain_text("does not answer")
    tab.unroute_all(behavior="ignoreErrors")
    expect(tab.locator("#skipped")).to_be_empty()
    expect(tab.locator("#outage")).to_be_hidden()

    folder = (root / TABLE).parent
    folder.rename(aside := folder.with_name("aside"))
    folder.touch()
    try:
        name = label_current(tab)
        expect(tab.locator("#outage")).to_contain_text(re.compile("cannot use its disk.*not saved yet"))
    finally:
        folder.unlink()
        aside.rename(folder)
    assert list(saved(tab, root)) == [name]


def test_the_estimate_says_what_it_rests_on_and_what_it_leaves_out(tab, root):
    enter(tab, "#class-name", "forest")
    for _ in range(8):
        label_current(tab)
    expect(tab.locator("#basis")).to_have_text(
        f"The estimate rests on {BROUGHT + 2} labels that were random or came with your images. "
        "It leaves out 6 that you or the model picked. It does not cover forest."
    )
    expect(tab.locator("#estimate")).to_contain_text("on 3 of 4 classes")
    expect(tab.locator("#trend figcaption")).to_contain_text(f"at {BROUGHT + 8} labels")


def test_a_narrow_window_shows_the_classes_beside_the_framed_image(tab):
    tab.set_viewport_size({"width": 380, "height": 700})
    for _ in range(9):
        label_current(tab)
    for part in ("figure.current", "#classes", "#undo"):
        expect(tab.locator(part)).to_be_in_viewport(ratio=0.99)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.parametrize(
    ("scores", "margin", "advice"),
    [
        ([70, 80], 10, "risen by 10 points since you had 40"),
        ([80, 80], 10, "still spans 20 points"),
        ([80, 81], 4, "hardly risen"),
        ([90, 98], 2, "at least 96%"),
    ],
)
def test_the_advice_follows_the_trend(scores, margin, advice, tmp_path):
    memory = Memory(tmp_path / "memory.json")
    for labels, score in zip([40, 90, 60], [scores[0], 0, scores[1]], strict=True):  # thirty labels are undone
        memory.note(Point(labels, score, score - margin, score + margin, 2))
    estimate = AccuracyEstimate(score, score - margin, score + margin, 15, "cross-validation")
    found = outlook(Advice(estimate=estimate, recalls={"a": 100, "b": 60}), Memory(memory.file).trend, ["a", "b"], 9, 0)
    assert advice in found["advice"] and found["weakest"] == "The model is weakest on b (60%)."
