#!/usr/bin/env python3
"""Plants each bug in a copy of the tree, and sees whether `permitsim explore` finds it.

A patch starts with what the mistake is, and a line `Breaks: INVARIANT`. It is caught only if that very invariant fires
and the shrunk scenario fails again. Prints JSON. Exits 1 if a patch survives or no longer applies, and 2 on any other
trouble.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn

HERE: Path = Path(__file__).resolve().parent
ROOT: Path = HERE.parent.parent
# Small batches first: most bugs fall at once, and this is a debug build.
BATCH_ENDS: tuple[int, ...] = (200, 1_000, 3_000, 8_000)


@dataclass(frozen=True)
class Mutant:
    patch: Path
    mistake: str
    breaks: str


@dataclass
class Verdict:
    name: str
    mistake: str
    invariant: str
    caught: bool
    runs: int
    """How many runs it took, from seed 0; or how many it survived."""
    steps: int | None
    also_fired: list[str]
    scenario: str | None
    passes_once_fixed: bool | None


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def read(patch: Path) -> Mutant:
    header = re.match(r"(.+?)\n\nBreaks: (\S+)\n", patch.read_text(), re.DOTALL) if patch.is_file() else None
    if not header:
        give_up(f"{patch}: expected a patch that starts with a description, a blank line and `Breaks: INVARIANT`")
    return Mutant(patch, " ".join(header[1].split()), header[2])


def apply(mutant: Mutant, tree: Path, *flags: str) -> bool:
    # Inside some other repository, `git apply` would skip these paths in silence.
    alone = os.environ | {"GIT_CEILING_DIRECTORIES": str(tree.parent)}
    return subprocess.run(["git", "apply", *flags, mutant.patch], cwd=tree, env=alone).returncode == 0


def copy_tree(tree: Path) -> None:
    """The copies are new files, so cargo cannot take what it built from an earlier patch for current."""
    shutil.rmtree(tree, ignore_errors=True)
    skipped = shutil.ignore_patterns("target", ".git", "permitsim-out")
    shutil.copytree(ROOT, tree, symlinks=True, ignore=skipped, copy_function=shutil.copy)


def build(tree: Path, target: Path) -> Path:
    command = ["cargo", "build", "--locked", "--quiet", "--target-dir", str(target)]
    built = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    if built.returncode != 0:
        give_up(f"{built.stderr}\nthe copy in {tree} does not build")
    return target / "debug" / "permitsim"


def explore(binary: Path, first: int, end: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        command = [str(binary), "explore", "--json", "--out", out, "--first-seed", str(first), "--seeds", str(end - first)]
        ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode not in (0, 1):
        give_up(f"{ran.stderr}\n`explore` exited with {ran.returncode}")
    result: dict[str, Any] = json.loads(ran.stdout)
    return result


def hunt(mutant: Mutant, binary: Path, seeds: int) -> Verdict:
    verdict = Verdict(mutant.patch.stem, mutant.mistake, mutant.breaks, False, 0, None, [], None, None)
    for end in [end for end in BATCH_ENDS if end < seeds] + [seeds]:
        found = {one["invariant"]: one for one in explore(binary, verdict.runs, end)["violations"]}
        wanted = found.pop(mutant.breaks, None)
        verdict.runs, verdict.also_fired = end, sorted({*verdict.also_fired, *found})
        if wanted and wanted["reproduces"]:
            verdict.caught, verdict.runs = True, wanted["first_seed"] + 1
            verdict.steps, verdict.scenario = wanted["steps"], wanted["text"]
            break
    return verdict


def passes(binary: Path, scenario: str) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        file.write(scenario)
        file.flush()
        return subprocess.run([binary, "replay", file.name], capture_output=True).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the patches to try, without .patch (default: all)")
    parser.add_argument("--check", action="store_true", help="only check that each patch applies")
    parser.add_argument("--seeds", type=int, default=20_000, help="runs that a bug must fall within (default: 20000)")
    parser.add_argument("--work", type=Path, default=ROOT / "target" / "mutants", help="for the copy and its builds")
    args = parser.parse_args()
    mutants = [read(patch) for patch in [HERE / f"{name}.patch" for name in args.names] or sorted(HERE.glob("*.patch"))]

    stale = [mutant.patch.name for mutant in mutants if not apply(mutant, ROOT, "--check")]
    if stale:
        print(f"no longer applies: {', '.join(stale)}; make the same mistake in today's code", file=sys.stderr)
        return 1
    if args.check:
        print(f"all {len(mutants)} patches apply", file=sys.stderr)
        return 0

    tree, target = args.work.resolve() / "tree", args.work.resolve() / "target"
    copy_tree(tree)
    unpatched = Path(shutil.copy(build(tree, target), args.work.resolve() / "unpatched"))
    clean = explore(unpatched, 0, BATCH_ENDS[0])
    if not clean["ok"]:
        give_up("the search fails with no bug planted; run `permitsim explore`")
    verdicts: list[Verdict] = []
    for mutant in mutants:
        if not apply(mutant, tree):
            give_up(f"{mutant.patch.name} does not apply to the copy in {tree}")
        verdict = hunt(mutant, build(tree, target), args.seeds)
        if not apply(mutant, tree, "--reverse"):
            give_up(f"{mutant.patch.name} cannot be taken out of the copy in {tree}")
        verdict.passes_once_fixed = passes(unpatched, verdict.scenario) if verdict.scenario else None
        fate = f"caught in run {verdict.runs}, {verdict.steps} steps" if verdict.caught else f"SURVIVED {verdict.runs} runs"
        print(f"{verdict.name:30}{verdict.invariant:30}{fate}", file=sys.stderr)
        verdicts.append(verdict)

    ok = all(verdict.caught for verdict in verdicts)
    report = {"format": 1, "ok": ok, "source_hash": clean["source_hash"], "mutants": [asdict(one) for one in verdicts]}
    print(json.dumps(report, indent=2))
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
