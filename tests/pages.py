"""Drives `actune label` in a real browser. The images are tinted red, green or blue by their number."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from actune.data.folders.page_table import read_page_table
from actune.workflow.scaffold.for_images import create_for_images
from actune.workflow.scaffold.own_images import folder_settings

from backbones import save_timm_file
from helpers import edit_params, listening, started, wait_until
from samples import write_photos

TABLE = "data/labels/images.csv"
expect.set_options(timeout=20_000)


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def make_workspace(home, labelled, count=60):
    write_photos(home, count=count, labelled=labelled)
    folder = folder_settings(home / "photos", [home / "labels.csv"] if labelled else [], None)
    create_for_images(root := home / "work", folder, None, [str(save_timm_file(home))], None)
    edit_params(root, {"runtime.threads": 1})
    return root


@contextmanager
def serving(root, port):
    with started(root, "actune", "label", "--no-browser", "--port", str(port)) as server:
        wait_until(lambda: "http://" in server.printed() and listening(port), server)
        yield re.search(r"http://\S+", server.printed())[0]
        assert "Traceback" not in server.printed()


def open_tab(browser, address):
    tab = browser.new_page()
    tab.goto(address)
    expect(tab.locator("figure.current")).to_be_visible()
    return tab


def true_class(name):
    return int(re.search(r"\d+", name)[0]) % 3


def label_current(tab, off_by=0):
    name = tab.locator("figure.current .aside").text_content()
    tab.keyboard.press(str(1 + (true_class(name) + off_by) % 3))
    return name


def saved(tab, root):
    expect(tab.locator("#saved")).to_have_text("All saved")
    return {path: decision.label for path, decision in read_page_table(root / TABLE).decisions.items()}
