"""Redraws docs/images/demo.png: the first screen of the demo's page. It needs Playwright and Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

TARGET = Path(__file__).parent.parent / "docs/images/demo.png"


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        subprocess.run([sys.executable, "-m", "mammocad", "demo", "-o", directory], check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(next(Path(directory).glob("study-*.html")).as_uri())
        page.screenshot(path=TARGET)


if __name__ == "__main__":
    main()
