"""The HTML report of real recordings, opened from a file in Chromium."""
import os
import subprocess

import pytest

from harness import Build, Target, build, lockwatch, require, wait_until

VIEWS = ["summary", "locks", "tables", "flame", "timeline", "graph"]
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--window-size=1280,900"]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, file, view="summary"):
        self.driver.get("about:blank")
        self.driver.get(f"{file.as_uri()}#view={view}")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def text(self):
        return self.texts("main")[0]

    def press(self, *keys):
        from selenium.webdriver import Keys
        for key in keys:
            self.driver.switch_to.active_element.send_keys(getattr(Keys, key, key))

    def expect(self, text):
        wait_until(lambda: text in self.text(), f"the page to show {text}")

    def boxes(self):
        return {text.split()[0]: text.split()[-1] for text in self.texts(".flame .own")}


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver", reason="run `make test` for selenium")
    options = webdriver.ChromeOptions()
    options.binary_location = require("chromium")
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(require("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


@pytest.fixture
def page(browser):
    yield Page(browser)
    assert browser.get_log("browser") == []


def report(folder, command, *options):
    """Records a command once it is parked. Returns the page and the lines that it reported."""
    recording, file = folder / "recording", folder / "report.html"
    with Target(command) as target:
        target.wait_ready()
        target.wait_parked()
        result = lockwatch("record", "-p", target.pid, "-d", "700ms", "-o", recording)
        assert result.returncode in (0, 3), result.stderr
    result = lockwatch("report", recording, "--format", "html", "-o", file, *options)
    assert result.returncode in (0, 3), result.stderr
    return file, target.lines


@pytest.fixture(scope="module")
def queues(tmp_path_factory):
    return report(tmp_path_factory.mktemp("html"), [build("queues.c", Build()), "queues"])


def test_verdict_names_the_holder(page, queues):
    file, lines = queues
    page.open(file)
    verdict = page.find(".verdict").text
    assert "busy_lock" in verdict and f"hold_busy queues.c:{lines['hold_busy']}" in verdict
    assert page.texts(".lock h3") == ["busy_lock", "quiet_lock"]
    page.find(".lock:nth-of-type(2) h3 a").click()
    page.expect("Holding")
    assert "hold_quiet" in page.find("#stacks-blame .stack").text
    assert "want" in page.find("#stacks-wait .stack").text


def test_table_sorts_and_filters(page, queues):
    page.open(queues[0], "tables")
    locks = "tbody td:first-child a"
    assert page.texts(locks) == ["busy_lock", "quiet_lock"]
    page.find("#sort-lock").click()
    page.press("ENTER")
    assert page.texts(locks) == ["quiet_lock", "busy_lock"]
    page.find("#sort-blame").click()
    assert page.texts(locks) == ["busy_lock", "quiet_lock"]
    page.press("/", "QUIET")
    assert page.texts(locks) == ["quiet_lock"]


def test_flame_graph(page, queues):
    page.open(queues[0], "flame&metric=wait")
    assert page.boxes()["want"] == "100%"
    page.find("#metric-blame").click()
    page.expect("hold_busy")
    assert page.boxes()["hold_quiet"] == "25%" and "want" not in page.boxes()

    page.find("#search").send_keys("hold_b")
    assert "75%" in page.find("#found").text
    box = page.find(".flame .match")
    width = box.size["width"]
    box.click()
    assert "hold_quiet" not in page.boxes()
    assert page.find(".flame .match").size["width"] == pytest.approx(width / 0.75, abs=5)
    page.press("ESCAPE")
    assert "hold_quiet" in page.boxes()

    page.find("#lock option:last-child").click()
    wait_until(lambda: "hold_busy" not in page.boxes(), "the graph to narrow to one lock")
    assert page.boxes()["hold_quiet"] == "100%"


def test_timeline_and_graph(page, queues):
    page.open(queues[0], "timeline")
    page.find("#search").send_keys("auditor")
    page.find(".strip").click()
    assert "Waited for quiet_lock" in page.find("#tip").text
    page.press("6")
    page.expect("3 × client-*")
    assert len(page.texts(".graph path")) == 4


def test_fits_a_narrow_window(page, queues):
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
        "width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": False})
    try:
        for view in VIEWS:
            page.open(queues[0], view)
            assert page.driver.execute_script("return document.body.scrollWidth") <= 380, view
    finally:
        page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_names_stay_text(page, tmp_path):
    thread, lock, function = "</script><img>", "<!--<script>\"\\&amp;", "<img/src/>\u202e"
    program = tmp_path / "<img>"
    subprocess.run([require("objcopy"), "--strip-debug", f"--redefine-sym=busy_lock={lock}",
                    f"--redefine-sym=hold_busy={function}",
                    build("queues.c", Build()), program], check=True)
    file, _ = report(tmp_path, [program, "queues", thread])
    shown = "<img/src/>\\u202e"
    for view, names in [("summary", [lock, shown]), ("locks", [lock, shown]),
                        ("tables&by=lockThreads", [lock, thread, shown]),
                        ("flame&metric=blame", [shown]), ("timeline", [thread]),
                        ("graph", [lock, thread, shown])]:
        page.open(file, view)
        assert [name for name in names if name not in page.text()] == [], view
        assert page.texts("img") == [] and len(page.texts("script")) == 2
    policy = page.find("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none';")


def test_deadlock_and_inversion(page, tmp_path):
    file, _ = report(tmp_path, [build("bank.c", Build()), "cycle", 2])
    page.open(file)
    assert "deadlock" in page.find(".verdict h1").text
    assert len(page.texts(".inversion .stack")) == 2
    held, wanted, *reverse = page.texts(".inversion p .code")
    assert held != wanted and reverse == [wanted, held]


@pytest.mark.parametrize("options", [[], ["--to", "1ms"]], ids=["whole", "one-sample"])
def test_no_contention(page, tmp_path, options):
    file, _ = report(tmp_path, [build("queues.c", Build()), "calm"], *options)
    page.open(file)
    assert ("Cannot tell" if options else "No lock contention") in page.text()
    assert ("too few samples" in page.text()) == bool(options)
    for view in VIEWS:
        page.open(file, view)
        assert page.texts("h1") and "NaN" not in page.text() and "undefined" not in page.text()
