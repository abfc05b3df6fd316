#!/usr/bin/env python3
"""Measures the generated search, and the default audit, on bugs that were written without sight of either.

The patch puts bugs 1 to N into the engine, each behind a switch: bug K is on when the variable BLIND is K. So one build
serves them all. Prints JSON. A rate means something only the first time that its bugs are tried.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from searching import ROOT, Json, build_optimised, copy_tree, give_up, search


def fails_the_audit(binary: Path) -> bool:
    with tempfile.TemporaryDirectory() as out:
        return subprocess.run([binary, "audit", "--out", out], capture_output=True, check=False).returncode != 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patch", type=Path)
    parser.add_argument("count", type=int, metavar="N")
    parser.add_argument("--work", type=Path, default=ROOT / "target/blind", help="for the copy")
    parser.add_argument("--target-dir", type=Path, help="for the builds (default: in the work folder)")
    args = parser.parse_args()
    work: Path = args.work.resolve()
    tree = work / "tree"
    copy_tree(tree)
    if subprocess.run(["patch", "--silent", "-p1", "-i", args.patch.resolve()], cwd=tree, check=False).returncode:
        give_up(f"{args.patch} does not apply")
    binary = build_optimised(tree, (args.target_dir or work / "target").resolve())
    if not binary:
        give_up(f"the copy does not build; see {work / 'build.log'}")
    os.environ["BLIND"] = "0"
    if search(binary) or fails_the_audit(binary):
        give_up("the checks fail with no bug switched on")

    bugs: list[Json] = []
    for number in range(1, args.count + 1):
        os.environ["BLIND"] = str(number)
        catch = search(binary)
        # The audit runs the same seeds, and more.
        by_audit = catch is not None or fails_the_audit(binary)
        bugs.append({"number": number, "search": catch and asdict(catch), "audit": by_audit})
        print(
            number, catch or f"missed by the search; {'caught' if by_audit else 'missed'} by the audit", file=sys.stderr
        )
    totals = {"search": sum(bug["search"] is not None for bug in bugs), "audit": sum(bug["audit"] for bug in bugs)}
    print(json.dumps({"of": len(bugs), "caught_by": totals, "bugs": bugs}, indent=2))


if __name__ == "__main__":
    main()
