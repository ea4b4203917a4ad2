"""The HTML report of real recordings, opened from a file in Chromium."""
import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import TARGETS, Build, Target, build, lockwatch, require, wait_until
from waits.scenes import STRIPPED

from .test_base import record
from .test_no_all_clear import BLIND, recording

VIEWS = ["summary", "locks", "tables", "flame", "timeline", "graph"]
OPENMP = Build(flags=("-fopenmp",))
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--window-size=1280,900"]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, file, view="summary"):
        self.driver.get("about:blank")
        self.driver.get(f"{file.as_uri()}#view={view}")

    def go(self, view):
        """To another view of the open page, which is quicker than to load it."""
        self.driver.execute_script(
            "route.go(Object.fromEntries(new URLSearchParams(arguments[0])))", f"view={view}")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def text(self):
        return self.texts("main")[0]

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys
        ActionChains(self.driver).send_keys(*(getattr(Keys, key, key) for key in keys)).perform()

    def resize(self, width, height):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def focused(self):
        return self.texts(":focus")[0].split()[0]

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
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert browser.get_log("browser") == []


def render(saved, name, *options):
    file = saved.with_name(f"{name}.html")
    result = lockwatch("report", saved, "-o", file, *options)
    assert result.returncode in (0, 3), result.stderr
    return file


def report(folder, command, *options, duration="700ms"):
    """Records a command once it is parked. Returns the page and the lines that it reported."""
    saved = folder / "run.lw"
    with Target(command) as target:
        target.wait_ready()
        target.wait_parked()
        result = lockwatch("record", "-p", target.pid, "-d", duration, "-o", saved)
        assert result.returncode in (0, 3), result.stderr
    return render(saved, "run", *options), target.lines


@pytest.fixture(scope="module")
def queues(tmp_path_factory):
    return report(tmp_path_factory.mktemp("html"), [build("queues.c", Build()), "queues"])


def test_verdict_names_the_holder(page, queues):
    file, lines = queues
    page.open(file)
    verdict = page.find(".verdict").text
    assert "busy_lock" in verdict
    assert f"held in hold_busy, mostly at queues.c:{lines['hold_busy']}" in verdict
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
    for _ in range(2):
        assert page.texts(locks) == ["quiet_lock"]
        (note,) = page.texts(".filter")
        assert "Filtered: 1 of" in note and "(25%) of the blame" in note
        page.driver.refresh()
    page.find("#show-all").click()
    assert page.texts(locks) == ["busy_lock", "quiet_lock"] and not page.texts(".filter")


def test_a_filtered_report_says_so(page, queues):
    def show(*options):
        file = render(queues[0].with_suffix(".lw"), "filtered", *options)
        page.open(file)
        assert " ".join(options) in page.texts("#filters")[0] and "filtered" in page.driver.title
        assert not page.texts(".verdict.fine")
        return page.texts(".verdict h1")[0]

    page.open(queues[0])
    assert not page.texts(".filter")
    seconds = page.texts(".verdict h1")[0].removesuffix(" for busy_lock.")
    assert show("--thread", "hog") == f"{seconds} for busy_lock while the chosen threads held it."
    assert show("--thread", "auditor").startswith("The chosen threads waited")
    assert show("--thread", "<img>") == "No wait for a lock matches the filters."
    assert "No thread in the recording" in page.text()
    assert show("--lock", "quiet_lock", "--from", "0.1s").endswith("quiet_lock, from 0.1 s on.")
    for number, view in enumerate(VIEWS, 1):
        page.press(str(number))
        assert page.texts("#filters") and "busy_lock" not in page.texts("h1, h3, td, .node"), view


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
    assert "only quiet_lock" in page.texts(".filter")[0]


def test_flame_graph_by_keyboard_with_back_and_reload(page, queues):
    page.open(queues[0], "flame&metric=blame")
    page.press("DOWN")
    assert page.focused() == "all"
    page.press("/", "hold_", "ENTER")
    assert page.focused() == "hold_busy"
    for keys, name in [(["n"], "hold_quiet"), (["LEFT"], "hold_busy"), (["END"], "hold_quiet"),
                       (["DOWN", "UP"], "hold_quiet"), (["ENTER"], "hold_quiet")]:
        page.press(*keys)
        assert page.focused() == name, keys
    zoomed = page.boxes()
    assert "hold_busy" not in zoomed and len(page.texts(".flame [tabindex='0']")) == 1

    page.driver.refresh()
    assert page.boxes() == zoomed and page.texts(".flame .match")
    page.press("3")
    page.driver.back()
    wait_until(lambda: page.boxes() == zoomed, "Back returns to the zoom")
    page.press("DOWN", "BACKSPACE")
    assert "hold_busy" in page.boxes() and page.focused() == "hold_quiet"
    page.driver.back()
    wait_until(lambda: page.boxes() == zoomed, "Back undoes a zoom")
    page.press("LEFT")  # to a box that is not drawn
    assert page.focused() == "hold_busy"


def test_back_and_reload_keep_the_place(page, queues):
    def place():
        return page.driver.execute_script(
            "return [scrollY, document.documentElement.dataset.theme]"), page.texts("[open]")

    page.resize(380, 300)
    page.open(queues[0], "locks")
    page.find("#theme").click()
    page.find("#stacks-wait summary").click()
    before = place()
    assert before[0][0] > 0 and len(before[1]) == 1
    page.press("1")
    assert place()[0][0] == 0
    for step in page.driver.back, page.driver.refresh:
        step()
        wait_until(lambda: place() == before, "the page is as it was")


def test_timeline_and_graph(page, queues):
    page.open(queues[0], "timeline")
    page.find("#search").send_keys("auditor")
    page.find(".strip").click()
    assert "Waited for quiet_lock" in page.find("#tip").text
    page.press("6")
    page.expect("3 × client-*")
    assert len(page.texts(".graph path")) == 4


def test_fits_a_narrow_window(page, queues):
    page.resize(380, 700)
    page.open(queues[0])
    for number, view in enumerate(VIEWS, 1):
        page.press(str(number))
        assert page.texts("nav [aria-current]")[0].lower().count(view) == 1
        assert page.driver.execute_script("return document.body.scrollWidth") <= 380, view


def test_names_stay_text(page, tmp_path):
    thread, lock, function = "</script><img>", "<!--<script>\"\\&amp;", "<img/src/>\u202e"
    program = tmp_path / "<img>"
    subprocess.run([require("objcopy"), "--strip-debug", f"--redefine-sym=busy_lock={lock}",
                    f"--redefine-sym=hold_busy={function}",
                    build("queues.c", Build()), program], check=True)
    file, _ = report(tmp_path, [program, "queues", thread])
    base = shutil.copy(file.with_suffix(".lw"), tmp_path / "base.lw")
    page.open(render(file.with_suffix(".lw"), "run", "--base", base))
    shown = "<img/src/>\\u202e"
    for view, names in [("summary", [lock, shown]), ("locks", [lock, shown]),
                        ("tables&by=lockThreads", [lock, thread, shown]),
                        ("flame&metric=blame", [shown]), ("timeline", [thread]),
                        ("graph", [lock, thread, shown]), ("comparison", [lock, shown])]:
        page.go(view)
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


def test_a_long_deadlock_in_one_sample(page, tmp_path):
    file, lines = report(tmp_path, [build("bank.c", Build()), "cycle", 64], duration="1ms")
    page.open(file)
    assert page.texts(".finding .stack .own") == [f"transfer bank.c:{lines['transfer']}"]
    assert page.texts(".lock h3") == ["accounts[].lock"]
    assert "64 instances, the hottest has 1.6%" in page.text()
    page.driver.execute_script("""const more = document.querySelector(".members + .more");
                                  while (!more.hidden) more.click();""")
    page.driver.refresh()
    edges = {re.sub(r"\d+ \((\S+)\)", r"\1", line) for line in page.texts(".members li")}
    assert edges == {f"teller-{(i - 1) % 64} waits for accounts[{i}].lock, held by teller-{i}"
                     for i in range(64)}
    page.press("2")
    page.find("#instances a").click()
    page.expect("64 rows")
    assert len(set(page.texts("tbody td:nth-child(3)"))) == 64  # addresses


@pytest.mark.parametrize("source, how, words, card, name", [
    ("openmp.c", OPENMP, ["late", "explicit"], "#regions", "imbalance"),
    ("openmp.c", OPENMP, ["idle"], ".verdict", "Threads sat idle"),
    ("standstills.cpp", STRIPPED, ["unknown-futex", "nothing"], "#unclassified", "futex"),
], ids=["barrier", "idle", "unclassified"])
def test_waits_that_are_for_no_lock(page, tmp_path, source, how, words, card, name):
    command = ["env", "OMP_WAIT_POLICY=passive", build(source, how), *words]
    page.open(report(tmp_path, command, duration="500ms")[0])
    assert name in page.texts(card)[0] and not page.texts(".verdict.fine")


def test_comparison(page, tmp_path):
    old = record(tmp_path / "old.lw", Build(), "800ms")
    new = record(tmp_path / "new.lw", Build(flags=("-DFIXED",)), "800ms")
    page.resize(380, 700)
    page.open(render(new, "compared", "--base", old), "")
    assert page.texts(".verdict.fine h1")[0].startswith("Wait fell by 50%")
    verdicts = zip(page.texts("#changes-functions td:nth-child(2)"),
                   page.texts("#changes-functions .change"))
    assert dict(verdicts) == {"withdraw": "gone", "deposit": "less", "audit": "within error",
                              "archive": "new"}
    assert page.driver.execute_script("return document.body.scrollWidth") <= 380
    page.open(render(new, "compared", "--base", old, "--thread", "audit*"), "")
    assert "within the sampling error" in page.texts(".verdict h1")[0] and page.texts("#filters")


def test_python_frames_stand_for_the_interpreter(page, tmp_path):
    file, _ = report(tmp_path, [sys.executable, "-S", "-Wignore", TARGETS / "python_scenes.py",
                                "cycles", tmp_path], duration="1ms")
    page.open(file, "flame&metric=wait")
    assert {"take", "borrow"} <= page.boxes().keys() and "_PyEval" not in page.text()
    assert "_PyEval" in render(file.with_suffix(".lw"), "full", "--full").read_text()


def test_a_page_that_cannot_tell(page, tmp_path):
    (tmp_path / "run.lw").write_bytes(recording(20, blind=True))
    page.open(render(tmp_path / "run.lw", "run"))
    assert "sampler ptrace" in page.texts(".verdict.caution")[0]
    for key in "126":
        page.press(key)
        assert "Cannot tell" in page.text() and BLIND[1:] in page.text()


@pytest.mark.parametrize("options", [[], ["--to", "1ms"]], ids=["whole", "one-sample"])
def test_no_contention(page, tmp_path, options):
    file, _ = report(tmp_path, [build("queues.c", Build()), "calm"], *options)
    page.open(file)
    assert ("Cannot tell" if options else "No lock contention") in page.text()
    assert ("too few samples" in page.text()) == bool(options)
    for key in "123456":
        page.press(key)
        assert page.texts("h1") and "NaN" not in page.text() and "undefined" not in page.text()
