#!/usr/bin/env python3
"""Processor time and peak memory against the first release, on the same inputs. The two programs take turns.

Needs git and GNU time. Exits 0 if every target is met, and 1 if one is missed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import Cost, add_binary_option, binary, measure, require
from scaling import growing_file, write_scenario

ROOT: Path = Path(__file__).resolve().parent.parent
FIRST_RELEASE: str = "ddb0215"
# Two measurements of one program differ by about this much.
NO_WORSE: float = 0.9


@dataclass(frozen=True)
class Work:
    name: str
    commands: list[list[str]]
    times_as_fast: float | None
    """The target, if there is one."""
    rounds: int = 5
    own_flags: tuple[str, ...] = ()
    """For this build alone."""


def unpack(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)


def build(tree: Path) -> Path:
    subprocess.run(["cargo", "build", "--locked", "--release", "--target-dir", "target"], cwd=tree, check=True)
    return tree / "target/release/permitsim"


def all_work(tree: Path, scratch: Path) -> list[Work]:
    stories = tree / "scenarios/exhaustive"
    searches = [["explore", "--exhaustive", str(story), "--jobs", "1"] for story in sorted(stories.glob("*.toml"))]
    growing = write_scenario(scratch / "growing.toml", growing_file, 6000)

    def check(name: str, text: str) -> list[list[str]]:
        (scratch / name).write_text(text)
        return [["check", "-r", str(scratch / name), "--", "tool7", "run"]]

    def literal(count: int) -> str:
        return "".join(f'prefix_rule(pattern=["tool{number}", "run"], decision="allow")\n' for number in range(count))

    program = '[prefix_rule(["tool%d" % number, "run"]) for number in range(20000)]\n'
    return [
        Work("`replay --seeds 3000` on the exhaustive scenarios", [["replay", "--seeds", "3000", str(stories)]], 2),
        Work("`explore --exhaustive` on each of them", searches, 10, rounds=1),
        Work("The same runs of one of them, with `--full`", searches[:1], None, rounds=1, own_flags=("--full",)),
        Work("A scenario that saves 1,500 rules", [["replay", "--json", str(growing)]], 10),
        Work("`check` on 10 rules", check("few.rules", literal(10)), NO_WORSE, rounds=101),
        Work("`check` on 100,000 rules", check("many.rules", literal(100_000)), NO_WORSE, rounds=21),
        Work("`check` on a loop that makes 20,000", check("loop.rules", program), NO_WORSE, rounds=11),
    ]


def cost(program: Path, commands: list[list[str]], flags: tuple[str, ...]) -> Cost:
    costs = [measure([str(program), *command, *flags]) for command in commands]
    return Cost(sum(one.cpu_ms for one in costs), max(one.peak_mib for one in costs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    parser.add_argument("--first-release", type=binary, metavar="BINARY", help="default: it is built under target/")
    args = parser.parse_args()
    require("git", "time")
    tree = ROOT / "target/first-release"
    unpack(tree)
    first, missed = args.first_release or build(tree), False
    print("| Work | CPU: then | Now | Times as fast | Target | Peak MiB: then | Now |\n|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for work in all_work(tree, Path(scratch)):
            sides = ((first, ()), (args.permitsim, work.own_flags))
            rounds = [[cost(program, work.commands, flags) for program, flags in sides] for _ in range(work.rounds)]
            then, now = (statistics.median(one.cpu_ms for one in side) for side in zip(*rounds, strict=True))
            peaks = [statistics.median(one.peak_mib for one in side) for side in zip(*rounds, strict=True)]
            is_missed = work.times_as_fast is not None and then / now < work.times_as_fast
            target = {None: "", NO_WORSE: "1"}.get(work.times_as_fast, str(work.times_as_fast)) + " MISSED" * is_missed
            times = f"{then:,.0f} ms | {now:,.0f} ms | {then / now:.1f}"
            print(f"| {work.name} | {times} | {target} | {peaks[0]:.0f} | {peaks[1]:.0f} |")
            missed |= is_missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
