"""The labelling page in Chromium, on EuroSAT's tiles and on very many small images. It takes the manual's picture."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.few_labels import many_images
from benchmarks.few_labels.datasets import KEPT, Dataset, find_datasets
from benchmarks.figures import DOCS, Table
from benchmarks.measuring import run_command, table

SHOWN = "eurosat"  # its licence allows showing it
LABELS, MANY, LABELS_AMONG_MANY = 53, 100_000, 16
# From a key until the next frame is drawn, until the label is on disk, and until the page shows the new estimate.
PRESS = """async (key) => {
  const started = performance.now();
  const shows = (id, pattern) => new Promise((resolve) => {
    const element = document.getElementById(id);
    const observer = new MutationObserver(() => {
      if (pattern.test(element.textContent)) resolve(performance.now() - started), observer.disconnect();
    });
    observer.observe(element, { childList: true });
  });
  const [saved, estimated] = [shows("saved", /All saved/), shows("progress", /label. $/)];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return [performance.now() - started, await saved, await estimated];
}"""


def few_images(dataset: Dataset) -> Path:
    """The workspaces are kept, so that their images are encoded once."""
    home = KEPT / "page"
    if not (home / "work").exists():
        (home / "photos").mkdir(parents=True, exist_ok=True)
        for row in dataset.train:
            shutil.copy(dataset.files[row], home / f"photos/{row:04}.jpg")
        run_command("actune init work --images photos", home)
    return home / "work"


def many() -> Path:
    home = KEPT / "page-many"
    if not (home / "work").exists():
        home.mkdir(parents=True)
        many_images.lay_out(MANY, home)
        many_images.make_workspace(home)
    return home / "work"


def label(tab: Page, classes: list[str], truth: Callable[[int], int], count: int) -> np.ndarray:
    for name in classes:
        tab.fill("#class-name", name)
        tab.keyboard.press("Enter")
    tab.wait_for_timeout(3000)
    times = []
    for _ in range(count):
        number = int(Path(tab.locator("figure.current .aside").text_content()).stem)
        times.append(tab.evaluate(PRESS, str((truth(number) + 1) % 10)))
    return np.array(times)


def measure(work: Path, classes: list[str], truth: Callable[[int], int], count: int) -> list[str]:
    """It takes the manual's picture if it has `classes` to add."""
    for earlier in ("data/labels/images.csv", ".actune/label-images.json"):
        (work / earlier).unlink(missing_ok=True)
    command = [sys.executable, "-m", "actune", "label", "--no-browser"]
    with (
        sync_playwright() as playwright,
        subprocess.Popen(command, cwd=work, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            tab = browser.new_page(viewport={"width": 1280, "height": 800})
            address, started = re.search(r"http\S+", server.stdout.readline())[0], time.perf_counter()
            tab.goto(address)
            tab.wait_for_function(
                "() => [...document.querySelectorAll('#cards img')].filter((i) => i.naturalWidth).length == 12"
            )
            opened, times = 1000 * (time.perf_counter() - started), label(tab, classes, truth, count)
            if classes:
                tab.screenshot(path=DOCS / "label.png")
        finally:
            server.terminate()
    return [f"{opened:,.0f}", *(f"{np.median(each):,.0f} ({each.max():,.0f})" for each in times.T)]


def run() -> Table:
    [dataset] = [each for each in find_datasets() if each.name == SHOWN]
    few = measure(few_images(dataset), dataset.classes, lambda row: dataset.truth[row], LABELS)
    among_many = measure(many(), [], lambda number: number % many_images.CLASSES, LABELS_AMONG_MANY)
    titles = [
        "From the printed address to a full page",
        "From a key to its effect on the page",
        "From a key to the label on disk",
        "From a key to the new estimate",
    ]
    header = ["Milliseconds: median (longest)", f"{len(dataset.train):,} images", f"{MANY:,} images"]
    return table(header, list(map(list, zip(titles, few, among_many, strict=True))))
