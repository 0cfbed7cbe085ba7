import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    found = [shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome")]
    if not any(found):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=next(filter(None, found)), args=QUIET)
        yield started
        started.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's page, or some HTML. It must log nothing, and ask for no other file."""
    context = browser.new_context(viewport={"width": 1280, "height": 720}, offline=True)
    context.set_default_timeout(60_000)
    path, faults = tmp_path / "page.html", []

    def open_page(result, motion="reduce"):
        if isinstance(result, str):
            path.write_text(result, encoding="utf-8")
        else:
            result.html(path)
        tab = context.new_page()
        tab.emulate_media(reduced_motion=motion)
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("request", lambda x: x.url == path.as_uri() or faults.append(x.url))
        tab.goto(path.as_uri())
        return tab

    yield open_page
    context.close()
    assert faults == []
