"""Looking at the pages in a real browser."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_PATIENCE_MS = 60_000
expect.set_options(timeout=_PATIENCE_MS / 3)
# In one turn of the page's event loop, since the page rewrites its own address on a timer.
_GO = """hash => {
    document.querySelector("main").replaceChildren();
    const before = location.hash;
    location.hash = hash;
    if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
}"""
# Scrolling and resizing are noticed in the next frame, and only then is anything marked busy.
_TWO_FRAMES = "new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))"


@contextlib.contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        stop("The tests of the pages need Chromium on the PATH, as from `apt-get install chromium`.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--no-sandbox"])


class Visitor:
    """A tab that notes every console error and every request that leaves `base`."""

    def __init__(self, browser, base):
        self.base = str(base).rstrip("/") + "/"
        self.faults = []
        # Requests that a test has the server refuse, as (status, end of the URL). The browser logs them when it likes.
        self.refusals = set()
        self.page = browser.new_context(viewport={"width": 1300, "height": 900}, locale="en-GB").new_page()
        self.page.set_default_timeout(_PATIENCE_MS)
        self.page.on("console", self._note_message)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("request", self._note_request)

    def _note_message(self, message):
        url = message.location.get("url", "")
        is_meant = any(f"status of {status}" in message.text and url.endswith(end) for status, end in self.refusals)
        if message.type == "error" and not is_meant:
            self.faults.append(f"{message.text} ({url})")

    def _note_request(self, request):
        if not request.url.startswith(("data:", "blob:", self.base)):
            self.faults.append(f"A request for {request.url}")

    def open(self, address):
        if self.page.url.startswith(self.base):
            self.page.wait_for_selector("main", state="attached")
            self.page.evaluate(_GO, f"#/{address}")
        else:
            self.page.goto(f"{self.base}#/{address}")
        return self.settle()

    def settle(self):
        self.page.wait_for_selector("main .live", state="attached")
        self.page.evaluate(_TWO_FRAMES)
        expect(self.page.locator("[aria-busy]")).to_have_count(0, timeout=_PATIENCE_MS)
        return self.page

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def rows(self, title):
        self.settle()
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.panel(title).locator("tbody tr").evaluate_all(cells)

    def figures(self, title):
        self.settle()
        pairs = "terms => terms.map(term => [term.textContent, term.nextSibling.textContent])"
        return dict(self.panel(title).locator("dt").evaluate_all(pairs))

    def type(self, label, text):
        """Enter text into a box, and return what is then said beside it."""
        box = self.page.get_by_role("textbox", name=label, exact=True)
        box.fill(text)
        box.press("Enter")
        return self.refusal(label)

    def refusal(self, label):
        box = self.settle().get_by_role("textbox", name=label, exact=True)
        return self.page.locator(f"#{box.get_attribute('aria-describedby')}").inner_text()

    def chart(self, label):
        self.settle()
        return self.page.get_by_role("img", name=label, exact=True).locator(".js-plotly-plot")

    def traces(self, label):
        return self.chart(label).evaluate("plot => plot.data")

    def click_chart(self, label, across, down=0.5):
        area = self.chart(label).locator(".nsewdrag")
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        self.page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"], steps=2)
        expect(self.chart(label).locator(".hovertext").first).to_be_visible()
        self.page.mouse.down()
        self.page.mouse.up()

    def take_faults(self):
        faults, self.faults = self.faults, []
        return faults
