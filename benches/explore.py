#!/usr/bin/env python3
"""What `permitsim explore` costs: instructions a step and where they go, speed, scaling over jobs, memory, and turmoil.

Needs valgrind, GNU time and two idle cores. Exits 0 if every target is met, and 1 if one is missed.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from measuring import add_binary_option, measure, require

MAX_JOBS_RATIO: float = 1.1
MAX_MEMORY_RATIO: float = 1.2
SEEDS: int = 10_000
TIER_SEEDS: int = 3_000

# A function's own instructions go to the first part whose pattern its name fits.
PARTS: dict[str, str] = {
    "allocator": r"malloc|__rust_\w*alloc|__rdl_",
    "reference model": r"permitsim_checker::(model|invariants::matches_model)",
    "invariants and their ledger": r"permitsim_checker::",
    "workload and scheduler": r"permitsim::search",
    "simulated world": r"permitsim::simulator::world",
    "taking steps, hashing events": r"permitsim::",
    "engine": r"permitsim_engine::|ts_|tree_sitter",
    "formatting": r"::fmt::",
    "standard library: maps, strings, copies": r"",
}


def search(command: list[str]) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(subprocess.run([*command, "--json"], check=True, capture_output=True).stdout)
    return result


def judge(what: str, value: float, most: float) -> bool:
    print(f"{what}: {value:,.{0 if value > 100 else 2}f}{'' if value <= most else f'  MISSED: at most {most:,g}'}")
    return value <= most


def instructions(explore: list[str]) -> None:
    """The second runs of rechecked seeds count as cost, and their steps do not count as steps."""
    with tempfile.NamedTemporaryFile() as profile:
        valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile.name}"]
        steps = search([*valgrind, *explore, "--seeds", "2000", "--jobs", "1"])["steps"]
        table = subprocess.check_output(["callgrind_annotate", "--threshold=100", "--auto=no", profile.name], text=True)
    costs: Counter[str] = Counter()
    for count, name in re.findall(r"^ *([\d,]+) \( *[\d.]+%\) +(\S*:.*?)(?: \[/.*)?$", table, re.MULTILINE):
        costs[next(part for part, pattern in PARTS.items() if re.search(pattern, name))] += int(count.replace(",", ""))
    print(f"instructions a step: {costs.total() / steps:,.0f}")
    for part, cost in costs.most_common():
        print(f"  {cost / steps:7,.0f} {cost / costs.total():4.0%}  {part}")


def seconds(commands: list[list[str]]) -> float:
    """Until all of them have ended."""
    began = time.perf_counter()
    children = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    if any([child.wait() for child in children]):
        sys.exit("a search failed: run `permitsim explore --seeds 100000`")
    return time.perf_counter() - began


def speed(explore: list[str]) -> bool:
    command = [*explore, "--seeds", str(SEEDS)]
    done, cpu = search(command), statistics.median(measure([*command, "--jobs", "1"]).cpu_ms for _ in range(3)) / 1000
    print(", ".join(f"{done[what] / cpu:,.0f} {what}" for what in ("runs", "steps", "events")), "a second on one core")
    shards = [[*command, "--jobs", "1", "--shard", f"{k}/2"] for k in (1, 2)]
    ratio = statistics.median(seconds([[*command, "--jobs", "2"]]) / seconds(shards) for _ in range(5))
    return judge("time of 2 jobs over that of 2 processes", ratio, MAX_JOBS_RATIO)


def memory(explore: list[str]) -> bool:
    few, many = (measure([*explore, "--seeds", str(seeds)]).peak_mib for seeds in (20_000, 200_000))
    return judge(f"memory of 200,000 runs ({many:.1f} MiB) over that of 20,000 ({few:.1f} MiB)", many / few, MAX_MEMORY_RATIO)


def tiers(explore: list[str]) -> None:
    """The same seeds on both, in turns, so that a busy spell of the machine falls on both."""
    command = [*explore, "--seeds", str(TIER_SEEDS), "--jobs", "1", "--net"]
    pairs = [[TIER_SEEDS * 1000 / measure([*command, net]).cpu_ms for net in ("direct", "turmoil")] for _ in range(3)]
    direct, turmoil = (statistics.median(rates) for rates in zip(*pairs))
    print(f"runs a second: {direct:,.0f} direct, and {turmoil:,.0f} on turmoil")


def exhaustive(explore: list[str]) -> None:
    for path in sorted((Path(__file__).parent.parent / "scenarios/exhaustive").glob("*.toml")):
        began = time.perf_counter()
        runs = [search([*explore, "--exhaustive", str(path), *flags])["runs"] for flags in ([], ["--faults=2"])]
        print(f"{path.stem:32}{runs[0]:10,} runs, and {runs[1]:10,} with two faults{time.perf_counter() - began:7.1f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    measures = {take.__name__: take for take in (instructions, speed, memory, tiers, exhaustive)}
    parser.add_argument("--only", choices=measures, action="append", help="take this measure alone; may be repeated")
    args = parser.parse_args()
    require("valgrind", "time")
    met = [measures[name]([str(args.permitsim), "explore"]) for name in args.only or measures]
    return int(False in met)


if __name__ == "__main__":
    sys.exit(main())
