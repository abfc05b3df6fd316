#!/usr/bin/env python3
"""What `permitsim rules diff` costs on large rule sets, against loading the same two files. Needs GNU time."""

import argparse
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from measuring import add_binary_option, measure, require

COUNT: int = 100_000
RUNS: int = 3

Sides = tuple[list[str], list[str]]


def rule(pattern: Sequence[str | list[str]], decision: str = "allow") -> str:
    return f"prefix_rule(pattern={json.dumps(pattern)}, decision={json.dumps(decision)})"


def words(start: str, count: int) -> list[str]:
    return [f"{start}{n}" for n in range(count)]


def usual(decision: str = "allow") -> list[str]:
    return [rule([f"tool{n % 5000}", f"verb{n}", "--flag"], decision) for n in range(COUNT)]


def one_change() -> Sides:
    """100,000 rules in reverse order, and one more."""
    return usual(), [*reversed(usual()), rule(["git", "status"])]


def all_changed() -> Sides:
    """Each of 100,000 rules has another decision."""
    return usual("prompt"), usual()


def one_program() -> Sides:
    """The same, where all are for one program."""
    old, new = ([rule(["git", word], decision) for word in words("w", COUNT)] for decision in ("prompt", "allow"))
    return old, new


def hosts() -> Sides:
    """Each of 100,000 hosts goes from denied to allowed."""
    old, new = (
        [f'network_rule("{host}.example", "https", "{it}")' for host in words("h", COUNT)] for it in ("deny", "allow")
    )
    return old, new


def alternatives() -> Sides:
    """One rule has 10 positions of 10,000 alternatives, and loses one from each."""
    pattern = [words(f"p{place}-", 10_000) for place in range(10)]
    return [rule(["x", *pattern], "forbidden")], [rule(["x", *(it[1:] for it in pattern)], "forbidden")]


def under_a_list() -> Sides:
    """100,000 new rules fall under an old one with two positions of 100,000 alternatives."""
    wide = rule(["x", words("a", COUNT), words("b", COUNT)], "prompt")
    return [wide], [wide, *(rule(["x", word, "c"]) for word in words("a", COUNT))]


SHAPES: list[Callable[[], Sides]] = [one_change, all_changed, one_program, hosts, alternatives, under_a_list]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    permitsim = str(parser.parse_args().permitsim)
    require("time")
    print("| Shape | CPU | Against loading | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        old, new = (str(Path(folder, name)) for name in ("old.rules", "new.rules"))
        for shape in SHAPES:
            for path, lines in zip((old, new), shape(), strict=True):
                Path(path).write_text("\n".join(lines))
            loading = min(measure([permitsim, "check", "-r", old, "-r", new, "--", "x"]).cpu_ms for _ in range(RUNS))
            costs = [measure([permitsim, "rules", "diff", old, new, "--json"], 1) for _ in range(RUNS)]
            cpu, peak = min(it.cpu_ms for it in costs), max(it.peak_mib for it in costs)
            print(f"| {shape.__doc__} | {cpu / 1000:.2f} s | {cpu / loading:.0f}× | {peak:.0f} MiB |")


if __name__ == "__main__":
    main()
