#!/usr/bin/env python3
"""Measure `permitsim check`, beside `codex execpolicy check` if Codex is installed. Linux only.

Exits 0 if every target is met, 1 if one is missed or the answers differ, and 2 if nothing could be compared.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import add_binary_option, give_up


@dataclass(frozen=True)
class Target:
    layout: str
    rules: int
    runs: int
    speedup: float
    # None where a process is smaller than this script, whose size Linux reports as the least peak of its children.
    memory_share: float | None


LAYOUTS: dict[str, str] = {
    "saved": 'prefix_rule(pattern={pattern}, decision="allow")\n',
    "typed": 'prefix_rule(\n    pattern = {pattern},\n    decision = "allow",\n    justification = "Runs task {rule}",\n)\n',
}
TARGETS: list[Target] = [
    Target("saved", 10, 101, 1.0, None),
    Target("saved", 100_000, 9, 10.0, 1 / 3),
    Target("typed", 100_000, 9, 10.0, 1 / 3),
]


@dataclass(frozen=True)
class Run:
    cpu_ms: float
    peak_mib: float
    output: bytes


def words(rule: int) -> list[str]:
    return [f"tool{rule % 1000}", "run", f"task-{rule}"]


def write_rules(path: Path, target: Target) -> None:
    with path.open("w") as file:
        for rule in range(target.rules):
            file.write(LAYOUTS[target.layout].format(pattern=json.dumps(words(rule)), rule=rule))


def native(codex: Path) -> Path:
    """The binary behind npm's launcher, so that starting Node is not counted against Codex."""
    codex = codex.resolve()
    if codex.suffix != ".js":
        return codex
    for binary in codex.parents[2].glob("**/codex-linux-*/vendor/*/bin/codex"):
        return binary
    give_up(f"{codex} is a launcher: pass the binary that it starts as --codex")


def measure(command: list[str], home: Path) -> Run:
    """One run, with no network and an empty home."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(["unshare", "-r", "-n", *command], stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode != 0:
            give_up(f"{command[0]} exited {child.returncode}: {errors.read().decode(errors='replace')}")
        return Run((usage.ru_utime + usage.ru_stime) * 1000, usage.ru_maxrss / 1024, output.read())


def compare(target: Target, programs: dict[str, list[str]], scratch: Path) -> bool:
    """Prints the medians of alternating runs. False if the target is missed."""
    path = scratch / f"{target.rules}.rules"
    write_rules(path, target)
    arguments = ["--rules", str(path), "--", *words(target.rules - 1)]
    runs: dict[str, list[Run]] = {name: [] for name in programs}
    for _ in range(target.runs):
        for name, program in programs.items():
            runs[name].append(measure([*program, *arguments], scratch))

    outputs = {run.output for each in runs.values() for run in each}
    if len(outputs) != 1 or json.loads(min(outputs)).get("decision") != "allow":
        print(f"{target.rules} rules: expected one answer, allow, but got {outputs}")
        return False
    cpu = {name: statistics.median(run.cpu_ms for run in each) for name, each in runs.items()}
    peak = {name: statistics.median(run.peak_mib for run in each) for name, each in runs.items()}
    print(f"{target.rules:,} {target.layout} rules, median of {target.runs} runs")
    for name in programs:
        print(f"  {name:<10}{cpu[name]:9.1f} ms CPU" + (f"{peak[name]:8.1f} MiB" if target.memory_share else ""))
    if "codex" not in programs:
        return True

    speedup = cpu["codex"] / cpu["permitsim"]
    checks = [(speedup >= target.speedup, f"{speedup:.1f} times as fast, of at least {target.speedup:g}")]
    if target.memory_share:
        share = peak["permitsim"] / peak["codex"]
        checks.append((share <= target.memory_share, f"{share:.2f} of the memory, of at most {target.memory_share:.2f}"))
    for met, text in checks:
        print(f"  {'met' if met else 'MISSED'}: {text}")
    return all(met for met, _ in checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    parser.add_argument("--codex", type=Path, default=shutil.which("codex"), help="default: codex on PATH")
    options = parser.parse_args()

    programs = {"permitsim": [str(options.permitsim), "check"]}
    if options.codex:
        programs["codex"] = [str(native(options.codex)), "execpolicy", "check"]
    with tempfile.TemporaryDirectory() as scratch:
        met = [compare(target, programs, Path(scratch)) for target in TARGETS]
    if not all(met):
        return 1
    if not options.codex:
        give_up("Codex is not installed, so no target was judged: npm install -g @openai/codex@0.177.3")
    return 0


if __name__ == "__main__":
    sys.exit(main())
