"""--format pprof, read by Go's pprof; and --format trace, read by the rules of its format."""
import collections
import json
import re
import subprocess

import pytest

from harness import Target, build, lockwatch, require, wait_until


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    """Eight threads that wait for three locks of the main thread's."""
    path = tmp_path_factory.mktemp("viewers") / "parked.lw"
    with Target([build("improved.c")]) as target:
        target.wait_ready()
        target.wait_parked()
        lockwatch("record", "-p", target.pid, "-d", "300ms", "--settle", "1h", "-o", path)
    return path, target


def report(*args):
    result = lockwatch("report", *args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def seconds(path, key, metric, *args):
    rows = json.loads(report(path, "--json", "--group-by", key, *args))["rows"]
    return {row[key.replace("-", "_")]: row[metric + "_s"] for row in rows if row[metric + "_s"]}


def pprof(*args):
    result = subprocess.run([require("go"), "tool", "pprof", "-unit=us", *map(str, args)],
                            capture_output=True, text=True, check=True)
    assert not result.stderr
    return result.stdout


def cumulative(*args):
    rows = re.findall(r"^ *\S+ +\S+% +\S+% +([\d.]+)us +\S+% +(.*)$", pprof("-top", *args), re.M)
    return {name: float(us) / 1e6 for us, name in rows}


def test_pprof(parked, tmp_path):
    path, _ = parked
    file = tmp_path / "run.pb.gz"
    report(path, "-o", file)
    waits, shown = seconds(path, "function", "wait"), cumulative(file)
    assert len(waits) == 3
    assert {name: shown[name] for name in waits} == pytest.approx(waits, abs=1e-4)
    assert cumulative("-sample_index=blame", file)["main"] == pytest.approx(
        sum(waits.values()), abs=1e-4)
    assert set(cumulative("-tagfocus=lock=^eased$", file)) & set(waits) == {"deposit"}
    assert set(cumulative("-tagfocus=thread=auditor", file)) & set(waits) == {"audit"}
    line = next(iter(seconds(path, "line", "wait", "--lock", "cured")))
    assert any(re.fullmatch(f"withdraw .*{line}", name) for name in cumulative("-lines", file))
    report(path, "--format", "pprof", "--metric", "blame", "--full", "-o", tmp_path / "blame")
    assert "read" in set(cumulative(tmp_path / "blame")) - set(
        cumulative("-sample_index=blame", file))
    assert re.match("File: improved.*\nType: blame\n", pprof("-top", tmp_path / "blame"))


class Trace:
    """Fails where a viewer would drop an event."""

    def __init__(self, text):
        events = collections.defaultdict(list)
        for event in json.loads(text)["traceEvents"]:
            events[event["ph"]].append(event)
        assert set(events) <= set("MXsfi")
        self.marks = events["i"]
        names = [event for event in events["M"] if event["name"] == "thread_name"]
        self.names = {event["tid"]: event["args"]["name"] for event in names}
        assert len(self.names) == len(names)
        self.tracks = {(event["pid"], event["tid"]): [] for event in names}
        for event in events["X"]:
            track = self.tracks[event["pid"], event["tid"]]
            assert event["ts"] >= (track[-1]["ts"] + track[-1]["dur"] if track else 0)
            track.append(event)
        self.slices = events["X"]
        starts = {(event["cat"], event["name"], event["id"]): event for event in events["s"]}
        assert len(starts) == len(events["s"]) == len(events["f"])
        self.arrows = []
        for end in events["f"]:
            start = starts[end["cat"], end["name"], end["id"]]
            assert end["bp"] == "e" and start["ts"] <= end["ts"]
            self.arrows.append((self.enclosing(start), self.enclosing(end)))

    def enclosing(self, event):
        found, = [each for each in self.tracks[event["pid"], event["tid"]]
                  if each["ts"] <= event["ts"] < each["ts"] + each["dur"]]
        return found

    def waits(self):
        waits = collections.Counter()
        for each in self.slices:
            if each["cat"] in ("waiting", "spinning"):
                waits[each["args"]["lock"]] += each["dur"] / 1e6
        return dict(waits)


def test_trace(parked, tmp_path):
    path, target = parked
    report(path, "-o", tmp_path / "run.trace.json")
    trace = Trace((tmp_path / "run.trace.json").read_text())
    assert len(trace.tracks) == 9 and trace.names[target.tids["auditor"][0]] == "auditor"
    assert trace.waits() == pytest.approx(seconds(path, "sync-obj", "wait"), abs=1e-4)
    assert len(trace.arrows) == 8 and {holder["tid"] for _, holder in trace.arrows} == {target.pid}

    part = ["--lock", "cured", "--from", "100ms", "--to", "200ms"]
    trace = Trace(report(path, "--format", "trace", *part))
    assert trace.waits() == pytest.approx({"cured": 0.3}, abs=1e-4) and len(trace.tracks) == 4
    for waiter, _ in trace.arrows:
        assert waiter["name"] == "waiting for cured" and waiter["ts"] == 100000
        assert any(frame.startswith("withdraw (improved.c:") for frame in waiter["args"]["stack"])
    assert not Trace(report(path, "--format", "trace", "--thread", "nobody")).tracks

    (tmp_path / "copy.lw").write_bytes(path.read_bytes())
    twice = Trace(report(path, tmp_path / "copy.lw", "--format", "trace"))
    assert len(twice.tracks) == 18 and len({pid for pid, _ in twice.tracks}) == 2


def test_trace_of_a_lock_that_changes_hands(launch, tmp_path):
    path = tmp_path / "run.lw"
    target = launch([build("profiled.c"), "orders", 3600])
    wait_until(lambda: len(target.threads()) == 2, "its second thread")
    lockwatch("record", "-p", target.pid, "-F", 500, "-d", "700ms", "-o", path)
    trace = Trace(report(path, "--format", "trace"))
    assert trace.waits() == pytest.approx(seconds(path, "sync-obj", "wait"), abs=1e-3)
    assert trace.arrows
    for waiter, holder in trace.arrows:
        assert waiter["tid"] != holder["tid"] and "lock" in waiter["args"]


def test_trace_of_a_deadlock(start, tmp_path):
    target = start("bank.c", "cycle", 2)
    lockwatch("record", "-p", target.pid, "-d", "200ms", "--settle", "0", "-o", tmp_path / "a.lw")
    result = lockwatch("report", tmp_path / "a.lw", "--format", "trace")
    trace = Trace(result.stdout)
    assert result.returncode == 3 and "deadlock" in {mark["name"] for mark in trace.marks}
    one, other = target.tid("teller-0"), target.tid("teller-1")
    assert {(one, other), (other, one)} <= {(a["tid"], b["tid"]) for a, b in trace.arrows}


@pytest.mark.parametrize("args", [["--format", "pprof", "--top", 3],
                                  ["--format", "trace", "--group-by", "thread"]])
def test_a_viewer_does_its_own_grouping(parked, args):
    result = lockwatch("report", parked[0], *args)
    assert result.returncode == 2 and args[2] in result.stderr
