#!/usr/bin/env python3
"""Holds the reduced exhaustive search to the full one: both must reach the same outcomes and break the same invariants.

By default it compares them on every built-in scenario, under both semantics. With --planted it plants each bug of the
search in a copy of the tree, and compares them on the exhaustive scenarios. Prints JSON. Exits 1 if they differ.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from run import HERE, Layer, apply, build_binary, read
from searching import ROOT, Json, copy_tree, give_up

# Faults and preemptions. A story whose full search takes too long is tried within the next.
BOUNDS: tuple[tuple[int, int], ...] = ((1, 2), (1, 1), (1, 0), (0, 1))
# The build with a planted bug is not optimized.
PLANTED_BOUNDS: tuple[tuple[int, int], ...] = ((1, 0), (0, 2))


@dataclass
class Comparisons:
    compared: int = 0
    reduced_runs: int = 0
    full_runs: int = 0
    caught: list[str] = field(default_factory=list)
    """The planted bugs that both searches find."""
    too_long: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)

    def compare(self, binary: Path, name: str, flags: list[str], seconds: int, *bounds: tuple[int, int]) -> bool:
        """Says whether the searches found something."""
        for faults, preemptions in bounds:
            bounded = [*flags, f"--faults={faults}", f"--preemptions={preemptions}", f"--time={seconds}s"]
            reduced = search(binary, bounded)
            if reduced["complete"] and (full := search(binary, [*bounded, "--full"]))["complete"]:
                self.compared += 1
                self.reduced_runs += reduced["runs"]
                self.full_runs += full["runs"]
                if findings(reduced) != findings(full):
                    self.differences.append(f"{name}: {' '.join(bounded)}: {findings(reduced)}, but {findings(full)}")
                return not reduced["ok"]
        self.too_long.append(name)
        return False


def search(binary: Path, flags: list[str]) -> Json:
    with tempfile.TemporaryDirectory() as out:
        command = [str(binary), "explore", "--json", "--out", out, *flags]
        ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode not in (0, 1):
        give_up(ran.stderr)
    result: Json = json.loads(ran.stdout)
    return result


def findings(result: Json) -> tuple[Json, list[str], int]:
    return result["outcomes"], [one["invariant"] for one in result["violations"]], len(result["failures"])


def in_time(paths: list[Path], args: argparse.Namespace, result: Comparisons) -> Iterator[Path]:
    random.Random(args.seed).shuffle(paths)
    began = time.monotonic()
    for number, path in enumerate(paths):
        if number > 0 and args.time is not None and time.monotonic() - began > args.time:
            result.untried.append(path.stem)
        else:
            yield path


def on_scenarios(args: argparse.Namespace, result: Comparisons) -> None:
    paths = [Path(name) for name in args.names] or sorted(ROOT.glob("scenarios/**/*.toml"))
    for path in in_time(paths, args, result):
        for semantics in ("strict", "codex"):
            flags = [f"--exhaustive={path}", f"--semantics={semantics}"]
            result.compare(args.permitsim, path.stem, flags, args.each, *BOUNDS)


def on_planted_bugs(args: argparse.Namespace, result: Comparisons) -> None:
    tree = args.work.resolve() / "tree"
    copy_tree(tree)
    patches = [path for path in sorted(HERE.glob("*.patch")) if not args.names or path.stem in args.names]
    for mutant in map(read, in_time([path for path in patches if read(path).layer == Layer.SEARCH], args, result)):
        name = mutant.patch.stem
        binary = build_binary(tree) if apply(mutant, tree) else None
        if not binary or not apply(mutant, tree, "--reverse"):
            give_up(f"{name} does not apply to the copy in {tree}")
        stories = sorted(ROOT.glob("scenarios/exhaustive/*.toml"))
        tries = [([f"--exhaustive={story}"], bounds) for story in stories for bounds in PLANTED_BOUNDS]
        found = [result.compare(binary, name, flags, args.each, bounds) for flags, bounds in tries]
        result.caught += [name] if any(found) else []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="scenario files, or with --planted the names of patches")
    parser.add_argument("--permitsim", type=Path, default=ROOT / "target/release/permitsim", help="without --planted")
    parser.add_argument("--planted", action="store_true")
    parser.add_argument("--each", type=int, default=60, metavar="SECONDS", help="for one search (default: 60)")
    parser.add_argument("--time", type=int, metavar="SECONDS", help="after the first, begin none past this time")
    parser.add_argument("--seed", type=int, default=0, help="picks their order")
    parser.add_argument("--work", type=Path, default=ROOT / "target/mutants", help="for the copy and its builds")
    args, result = parser.parse_args(), Comparisons()
    (on_planted_bugs if args.planted else on_scenarios)(args, result)
    if not result.compared:
        give_up("nothing was compared")
    print(json.dumps(asdict(result), indent=2))
    return int(bool(result.differences))


if __name__ == "__main__":
    sys.exit(main())
