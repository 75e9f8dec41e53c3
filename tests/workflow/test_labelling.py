"""`actune label`, in a real browser. The images are tinted red, green or blue by their number."""

import csv
import json
from pathlib import Path

import pytest
import requests
from pages import TABLE, chromium, label_current, make_workspace, open_tab, saved, serving, true_class
from playwright.sync_api import expect

import actune
from actune.data.folders.page_table import read_page_table
from actune.data.several import classes_in
from actune.labelling.secret import TOKEN, page_that_leads_to
from actune.workflow.scaffold.for_images import create_for_images
from actune.workflow.scaffold.own_images import folder_settings

from backbones import COLOURS, colour_clip
from helpers import SNAKEMAKE, build, command, edit_params, free_port
from samples import CLASSES, picture, write_photos


@pytest.fixture
def browser():
    with chromium() as launched:
        yield launched


def test_from_no_labels_to_an_exported_model_through_a_mistake_a_reload_two_tabs_and_a_kill(tmp_path, browser):
    root, port = make_workspace(tmp_path, labelled=0, count=96), free_port()
    with serving(root, port) as address:
        tab = open_tab(browser, address)
        for name in ["typo", *CLASSES[1:]]:
            tab.locator("#class-name").fill(name)
            tab.keyboard.press("Enter")
        expect(tab.locator(".choose span")).to_have_text(["typo", *CLASSES[1:]])
        expect(tab.locator("figure .random:visible")).to_have_count(3)
        names = [label_current(tab) for _ in range(12)]
        tab.once("dialog", lambda dialog: dialog.accept(CLASSES[0]))
        tab.locator(".rename").first.click()
        assert saved(tab, root) == {name: CLASSES[true_class(name)] for name in names}

        mistake = label_current(tab, off_by=1)
        tab.keyboard.press("s")
        assert list(saved(tab, root).values()).count("") == 1
        tab.reload()
        tab.locator("#undo").click()
        assert len(saved(tab, root)) == 13
        tab.keyboard.press("e")
        expect(tab.locator("#large img")).to_have_js_property("naturalHeight", 40)
        tab.keyboard.press("Escape")

        other = open_tab(browser, address)
        other.locator("#cards figure").nth(5).click()
        clicked = other.locator("figure.current .aside").text_content()
        other.locator(".choose").nth(true_class(clicked)).click()
        assert clicked in saved(other, root)
        other.close()

        while len(saved(tab, root)) < 13 + 40:
            expect(tab.locator("#progress")).not_to_contain_text("Refitting")
            expect(tab.locator("#accept-page")).to_be_enabled()
            expect(tab.locator("figure:not(.done):has(.random[hidden]) b:empty")).to_have_count(0)
            tab.keyboard.press("a")
            drawn = tab.locator("#cards figure:not(.done) .aside").all_text_contents()
            assert drawn and not saved(tab, root).keys() & drawn  # the estimate rests on them, so they have no guess
            for _ in drawn:
                label_current(tab)
            saved(tab, root)
        before = saved(tab, root)
        expect(tab.locator("#estimate")).to_contain_text("Balanced accuracy")
        assert not tab.locator("#classes b, #cards i").count()

        expect(tab.locator("#progress")).not_to_contain_text("Refitting")
        tab.locator(".see").nth((true_class(mistake) + 1) % 3).click()
        expect(tab.locator("#title")).to_contain_text("least typical first")
        expect(tab.locator("figure.current .aside")).to_have_text(mistake)
        label_current(tab)
        assert saved(tab, root) == (before := before | {mistake: CLASSES[true_class(mistake)]})
        tab.locator("[data-view=next]").click()
        expect(tab.locator("#listing")).to_be_hidden()
    last = label_current(tab)  # while the server is dead
    expect(tab.locator("#outage")).to_contain_text("does not answer")
    with serving(root, port):
        assert saved(tab, root) == before | {last: CLASSES[true_class(last)]}
        expect(tab.locator("#outage")).to_be_hidden()
        expect(tab.locator("#trend")).to_be_visible()  # which the first server had noted

    assert "images that it or you picked, which are no fair sample" in command(root, *SNAKEMAKE)
    fresh = [picture(100 + number, tint=number % 3) for number in range(12)]
    model = actune.Classifier.load(root / "results/images/model")
    assert model.score(fresh, CLASSES * 4) > 0.9 and 6 <= model.estimate_["images"] < len(before)
    [[itself]] = model.neighbours([tmp_path / "photos" / mistake], count=1)
    assert (itself.image, itself.label) == (mistake, CLASSES[true_class(mistake)])
    assert "holds the labels" in command(
        root, "actune", "predict", "results/images/model", "../photos", "--out", TABLE, ok=False
    )


def test_a_suspect_is_corrected_beside_the_users_table_and_strangers_are_refused(tmp_path, browser, monkeypatch):
    root = make_workspace(tmp_path, labelled=30)
    rows = list(csv.reader((table := tmp_path / "labels.csv").read_text().splitlines()))
    rows[1][1] = CLASSES[1]
    with table.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    original = table.read_bytes()
    with serving(root, free_port()) as address:
        tab = open_tab(browser, address)
        tab.locator("[data-view=suspects]").click()
        expect(tab.locator("figure.current b")).to_have_text(f"{CLASSES[1]} → {CLASSES[0]}?")
        tab.keyboard.press("w")
        expect(tab.locator("#reasons p")).to_contain_text(f"what speaks for {CLASSES[0]}")
        expect(tab.locator("#reasons figure b")).to_have_text([CLASSES[0]] * 3)
        tab.keyboard.press("w")
        random = next(card for card in requests.get(address + "api/page").json()["cards"] if card["random"])
        assert "stays fair" in requests.get(f"{address}api/why?image={random['id']}").json()["error"]
        tab.locator("#accept").click()
        assert saved(tab, root) == {rows[1][0]: CLASSES[0]} and table.read_bytes() == original

        image = f"{address}images/{requests.get(address + 'api/page').json()['cards'][0]['id']}"
        assert requests.get(image).headers["content-type"] == "image/jpeg"
        for headers in (
            {"Host": "other.example"},
            {"Origin": "http://other.example"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            assert requests.get(image, headers=headers).status_code in (400, 403)
            assert requests.post(address + "api/classes", json={"name": "x"}, headers=headers).status_code in (400, 403)
        assert requests.post(address + "api/classes", data=json.dumps({"name": "x"})).status_code == 403
        for path in ("images/..%2Flabels.csv", "images/0", "params.yaml"):
            assert requests.get(address + path).status_code == 404
        origin, token = address.rstrip("/").rsplit("/", 1)
        for guessed in (f"{origin}/", f"{origin}/{token[::-1]}/"):
            assert {requests.get(image.replace(address, guessed)).status_code, requests.get(guessed).status_code} == {
                403
            }
            assert requests.post(guessed + "api/classes", json={"name": "x"}).status_code == 403
        assert len(requests.post(address + "api/state", json={"shown": []}).json()["classes"]) == 3

        monkeypatch.chdir(root)
        leading = page_that_leads_to(address)
        assert open_tab(browser, leading.as_uri()).url == address
        assert {file.stat().st_mode & 0o077 for file in (leading, TOKEN)} == {0}


def test_the_page_guesses_by_name_finds_a_phrase_and_takes_several_classes(tmp_path, browser, monkeypatch):
    write_photos(tmp_path, count=60, labelled=0)
    folder = folder_settings(tmp_path / "photos", [], None, COLOURS)
    create_for_images(root := tmp_path / "work", folder, None, [str(colour_clip())], None)
    edit_params(root, {"runtime.threads": 1})
    with serving(root, free_port()) as address:
        tab = open_tab(browser, address)
        expect(tab.locator("#estimate")).to_contain_text("no estimate yet")
        first = tab.locator("figure.current .aside").text_content()
        expect(tab.locator("figure.current b")).to_have_text(f"{COLOURS[true_class(first)]}?")

        tab.locator("#phrase").fill("green")
        tab.keyboard.press("Enter")
        expect(tab.locator("#title")).to_contain_text("green")
        names = tab.locator("#cards .aside").all_text_contents()[:12]
        assert set(map(true_class, names)) == {1}

        tab.locator("#several").check()
        for key in ["1", "2", "3", "1", "Enter", "Enter"]:  # the classes are in the order blue, green, red
            tab.keyboard.press(key)
        tab.locator(".choose").nth(1).click()
        expect(tab.locator("#saved")).to_have_text("Enter saves")
        tab.keyboard.press("Enter")
        labels = {name: classes_in(label) for name, label in saved(tab, root).items()}
        assert labels == dict(zip(names, [("green", "red"), (), ("green",)], strict=False))
        assert {each.picked_by for each in read_page_table(root / TABLE).decisions.values()} == {"model"}
        expect(tab.locator("#several")).to_be_disabled()
        expect(tab.locator("#progress")).to_have_text("3 of 60 images have a label.")
    monkeypatch.chdir(root)
    model = actune.Classifier.load(build("export/images"))
    blue, green = model.predict([picture(100, tint=2), picture(101, tint=1)])
    assert "blue" in blue and "green" not in blue and "blue" not in green and len(model.thresholds_) == 3


def test_a_workspace_without_own_images_says_so(configure):
    configure()
    assert "no images of your own" in command(Path(), "actune", "label", ok=False)
