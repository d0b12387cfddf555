"""Remake the README's picture: `python docs/images/screenshot.py`. It needs Chromium."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

EVOBT = [sys.executable, "-m", "evobt"]
SEARCH = ["optimize", "--population", "64", "--generations", "10", "--seed", "7", "--validate"]


def photograph(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, color_scheme="dark")
        page.goto(f"{address}/#/result///Trades")
        for _ in range(2):  # the longest trade first
            page.get_by_role("button", name=re.compile("^Bars")).click(timeout=120_000)
        page.locator(".trades tbody tr", has_text="In-sample").first.click()
        expect(page.get_by_text(": long from")).to_be_visible(timeout=60_000)
        page.evaluate("scrollTo(0, 0)")
        page.mouse.move(0, 0)
        page.screenshot(path=Path(__file__).with_name("app.png"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*EVOBT, *SEARCH, "--data", "demo:edge", "--out", "runs/first"], cwd=folder, check=True
        )
        ui = [*EVOBT, "ui", "--port", "0", "--no-browser"]
        with subprocess.Popen(ui, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                words = server.stdout.readline().split() if server.stdout else []
                photograph(next(word for word in words if word.startswith("http")))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
