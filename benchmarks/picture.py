"""Takes docs/report.png: the report of a repository in which the data cache was off for three commits."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import cyclebook
from cyclebook.results.store import append_result

PICTURE = Path(__file__).resolve().parents[1] / "docs/report.png"
CACHE_BY_COMMIT = ["true"] * 3 + ["false"] * 3 + ["true"] * 4
SUITE = """
on = "fast"
models = ["digits_cnn.tflite", "watch_dscnn.tflite"]
budget = {{ peak_sram_bytes = 16_384, flash_bytes = 65_536 }}
[[bench]]
boards = ["nucleo_g0b1", "nucleo_u575"]
[[bench]]
boards = "nucleo_h743"
options = {{ name = "product", settings.cache.data = {} }}
"""


def git(*arguments: str) -> None:
    subprocess.run(["git", "-c", "user.name=Cyclebook", "-c", "user.email=", *arguments], check=True)


def write_history(history: Path) -> None:
    for model in cyclebook.bundled_models():
        shutil.copy(model, ".")
    git("init", "--quiet")
    for number, cached in enumerate(CACHE_BY_COMMIT):
        Path("cyclebook.toml").write_text(SUITE.format(cached))
        git("add", ".")
        git("commit", "--quiet", "--allow-empty", "--message", f"Change {number}")
        for result in cyclebook.run_suite("cyclebook.toml"):
            append_result(history, result)


def take_picture(report: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.goto(report.as_uri())
        page.locator("tr", has_text="watch_dscnn").filter(has_text="nucleo_h743").click()
        page.wait_for_selector("body[aria-busy=false]")
        page.screenshot(path=PICTURE, full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        history, report, repository = (
            Path(name, each) for each in ("history.jsonl", "report.html", "product")
        )
        repository.mkdir()
        with contextlib.chdir(repository):
            write_history(history)
        cyclebook.report([history], report)
        take_picture(report)
