#!/usr/bin/env python3
"""Searches several releases of Codex with the same stories, and prints the table of docs/live.md.

It installs each from npm under target/. A cell counts the runs that broke the invariant, or says that it held.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import add_binary_option, give_up, require

ROOT: Path = Path(__file__).resolve().parent.parent
RELEASES: list[str] = ["0.140.0", "0.160.0", "0.170.0", "0.177.3"]

Json = dict[str, Any]


def search(permitsim: Path, release: str, seeds: int, out: Path) -> Json:
    launcher = subprocess.check_output([ROOT / ".ci/codex", release], text=True).strip()
    command = [str(permitsim), "explore", "--target", launcher, "--seeds", str(seeds), "--json", "--out", str(out)]
    ran = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode not in (0, 1):
        give_up(f"the search of {release} exited with {ran.returncode}")
    print(f"{release}: the scenarios are in {out}", file=sys.stderr)
    result: Json = json.loads(ran.stdout)
    return result


def cell(result: Json, invariant: str) -> str:
    found = [one for one in result["violations"] if one["invariant"] == invariant]
    if not found:
        exercised = next(row["exercised"] for row in result["invariants"] if row["name"] == invariant)
        return f"held in {exercised} cases" if exercised else "not exercised"
    new = sum(one["runs"] for one in found if not one["in_model"])
    return f"**{sum(one['runs'] for one in found)}**" + (f" ({new} new)" if new else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", default=RELEASES, help=f"default: {' '.join(RELEASES)}")
    parser.add_argument("--seeds", type=int, default=240, help="stories for each release (default: 240)")
    parser.add_argument("--out", type=Path, default=ROOT / "target/releases", help="for each release's findings")
    add_binary_option(parser)
    args = parser.parse_args()
    require("npm")
    results = [search(args.permitsim, release, args.seeds, args.out / release) for release in args.releases]
    print("| Invariant |", " | ".join(result["target"]["version"] for result in results), "|")
    print("|---|" + "---|" * len(results))
    for row in results[0]["invariants"]:
        if row["name"] not in results[0]["not_observable"]:
            print(f"| `{row['name']}` |", " | ".join(cell(result, row["name"]) for result in results), "|")


if __name__ == "__main__":
    main()
