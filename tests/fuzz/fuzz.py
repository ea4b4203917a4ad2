"""Runs each fuzzing harness in turn. See docs/contributing/testing.md."""
import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from harness.cpus import CHOSEN_CPU, SYSROOT
from seeds import MAKERS

REGRESSIONS = Path(__file__).with_name("regressions")
LIMITS = ["-rss_limit_mb=2048", "-malloc_limit_mb=512", "-timeout=20"]
FAULT = re.compile(r"^.*(?:ERROR|runtime error|Test unit written).*$", re.MULTILINE)


def make_seeds(name: str, work: Path) -> Path:
    directory = work / "seeds" / name
    if not directory.exists():
        seeds = list(MAKERS[name](work))
        directory.mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (directory / str(number)).write_bytes(seed)
    return directory


def fuzz(fuzzer: Path, name: str, seconds: int) -> bool:
    """Prints the harness's row of the table. False if it found a fault."""
    work = fuzzer.parent / CHOSEN_CPU
    corpus, log = work / "corpus" / name, work / f"{name}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    (work / "faults").mkdir(exist_ok=True)
    inputs = [corpus, make_seeds(name, work), *REGRESSIONS.glob(name)]
    env = os.environ | {"FUZZ_HARNESS": name, "FUZZ_CORES": str(work / "cores"),
                        "UBSAN_OPTIONS": "print_stacktrace=1"}
    if CHOSEN_CPU == "aarch64":
        env["FUZZ_SYSROOT"] = str(SYSROOT)
    with log.open("w") as output:
        status = subprocess.run(
            [fuzzer, *LIMITS, f"-max_total_time={seconds}", "-print_final_stats=1",
             "-entropic_scale_per_exec_time=1",
             f"-artifact_prefix={work}/faults/{name}-", *inputs], env=env, stderr=output).returncode
    text = log.read_text(errors="replace")

    def figures(pattern: str) -> list[str]:
        return re.findall(pattern, text) or ["-"]

    runs, edges = figures(r"executed_units: (\d+)")[0], figures(r" cov: (\d+)")
    first, took = figures(r"INITED cov: (\d+)")[0], figures(r"runs in (\d+) second")[0]
    memory = figures(r"peak_rss_mb: +(\d+)")[0]
    print(f"| {name} | {runs} | {took} | {first} | {edges[-1]} | {memory} |", flush=True)
    if status:
        print(*FAULT.findall(text), f"See {log}", sep="\n", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path)
    parser.add_argument("--seconds", type=int, default=60, help="for each harness")
    parser.add_argument("--only", nargs="+", choices=MAKERS, default=list(MAKERS))
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("the time must be at least 1 second")
    print("| Harness | Runs | Seconds | Edges at the start | Edges at the end | Peak MiB |\n"
          "|---|---|---|---|---|---|", flush=True)
    return not all([fuzz(options.fuzzer.resolve(), name, options.seconds) for name in options.only])


if __name__ == "__main__":
    sys.exit(main())
