#!/usr/bin/env python3
"""Measures which lines and branches of the engine the generated search reaches, with no scenario and no test.

Prints JSON, with the lines that were not reached. It needs `llvm-profdata` and `llvm-cov` of the LLVM version that
`rustc -vV` names, on the PATH: `rustup component add llvm-tools` has them, and so has conda-forge's `llvm-tools`.
"""

import argparse
import json
import os
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from searching import BATCHES, OUT_OF_REACH, ROOT, Json, build_optimised, copy_tree, explore, give_up

# Only our own crates are instrumented. Counting branches is an unstable option of a stable compiler.
WRAPPER: str = """#!/bin/sh
RUSTC_BOOTSTRAP=1 exec "$@" -C instrument-coverage -C opt-level=1 -Z coverage-options=branch
"""


@dataclass
class Reach:
    """By line, and by the side of a branch: whether any run got there."""

    lines: dict[int, bool] = field(default_factory=dict)
    branches: dict[tuple[int, str], bool] = field(default_factory=dict)


def read_lcov(text: str, tree: Path) -> dict[str, Reach]:
    files: dict[str, Reach] = defaultdict(Reach)
    name = ""
    for kind, _, rest in (line.partition(":") for line in text.splitlines()):
        fields = rest.split(",")
        if kind == "SF":
            name = os.path.relpath(rest, tree)
        elif kind == "DA":
            files[name].lines[int(fields[0])] = int(fields[1]) > 0
        elif kind == "BRDA":
            files[name].branches[int(fields[0]), f"{fields[1]}.{fields[2]}"] = fields[3] not in ("-", "0")
    return {
        name: reach for name, reach in files.items() if name.startswith("src/") and not name.startswith(OUT_OF_REACH)
    }


def share(reached: list[bool]) -> Json:
    return {"reached": sum(reached), "of": len(reached), "percent": round(100 * sum(reached) / len(reached), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=ROOT / "target/coverage", help="for the copy and the profiles")
    parser.add_argument("--target-dir", type=Path, help="for the builds (default: in the work folder)")
    args = parser.parse_args()
    if not (shutil.which("llvm-cov") and shutil.which("llvm-profdata")):
        give_up("llvm-cov and llvm-profdata are not on the PATH; `coverage.py --help` says where to get them")
    work: Path = args.work.resolve()
    tree, wrapper, profiles = work / "tree", work / "instrument", work / "profiles"
    copy_tree(tree)
    wrapper.write_text(WRAPPER)
    wrapper.chmod(0o755)
    settings = {"RUSTC_WORKSPACE_WRAPPER": str(wrapper), "LLVM_PROFILE_FILE": str(work / "of-build-scripts.profraw")}
    binary = build_optimised(tree, (args.target_dir or work / "target").resolve(), settings)
    if not binary:
        give_up(f"the copy does not build; see {work / 'build.log'}")

    shutil.rmtree(profiles, ignore_errors=True)
    os.environ["LLVM_PROFILE_FILE"] = str(profiles / "%p.profraw")
    for net, seeds in dict(BATCHES).items():
        # With one job, since threads would race for the counters. Some of the engine runs under `codex` alone.
        for semantics, count in (("strict", seeds), ("codex", seeds // 10)):
            result = explore(binary, 0, count, "--net", net, "--semantics", semantics, "--jobs", "1")
            if semantics == "strict" and not result["ok"]:
                give_up("the search fails; run `permitsim explore`")
    merged = work / "merged.profdata"
    subprocess.run(["llvm-profdata", "merge", "-sparse", *profiles.iterdir(), "-o", merged], check=True)
    export = ["llvm-cov", "export", "-format=lcov", f"-instr-profile={merged}", str(binary), str(tree / "src")]
    files = read_lcov(subprocess.check_output(export, text=True), tree)
    missed = {
        name: {
            "lines": [line for line, reached in reach.lines.items() if not reached],
            "branches": sorted({line for (line, _), reached in reach.branches.items() if not reached}),
        }
        for name, reach in files.items()
    }
    report = {
        "lines": share([reached for reach in files.values() for reached in reach.lines.values()]),
        "branches": share([reached for reach in files.values() for reached in reach.branches.values()]),
        "not_reached": {name: places for name, places in missed.items() if any(places.values())},
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
