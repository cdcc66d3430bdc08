"""Remakes images/panel.png: the front panel of examples/endurance_rig.toml, as its bearing fails.

    python docs/picture_panel.py

It needs playwright, and chromium on PATH or in ORTDAQ_CHROMIUM.
"""

import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import ortdaq as od
from ortdaq.panel.serving import open_panel

DOCS = Path(__file__).resolve().parent
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def photograph(url):
    with sync_playwright() as playwright:
        program = os.environ.get("ORTDAQ_CHROMIUM") or shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=program, args=FLAGS).new_page()
        page.set_viewport_size({"width": 1440, "height": 900})
        page.goto(url)
        page.click("#time-base button")
        page.mouse.move(0, 0)
        page.wait_for_timeout(1000)
        page.locator("#log").evaluate("path => path.style.visibility = 'hidden'")  # it is a temporary folder's
        page.screenshot(path=DOCS / "images/panel.png")


with (
    tempfile.TemporaryDirectory() as folder,
    od.open_station_from_file(DOCS.parent / "examples/endurance_rig.toml", folder) as station,
    open_panel(station) as panel,
):

    def look(results):
        if results.time[-1] > 357 and not taken:
            taken.append(True)
            photograph(panel.url)

    taken = []
    od.run_station(station, results=look)
