"""What the scripts here share: a copy of the tree, an optimised build of it, and the search that is measured."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

ROOT: Path = Path(__file__).resolve().parent.parent.parent
# What the default audit generates: for each tier, where each batch of seeds ends. Most bugs fall in the first.
BATCHES: tuple[tuple[str, int], ...] = (
    ("direct", 100),
    ("turmoil", 100),
    ("direct", 1_000),
    ("turmoil", 1_000),
    ("direct", 5_000),
    ("direct", 20_000),
)
# These parts of the engine do not run in the simulator, or are somebody else's interpreter.
OUT_OF_REACH: tuple[str, ...] = ("src/ports/real/", "src/rules/language/starlark.rs")
# A batch takes seconds. One that takes this long is going round in a loop, or shrinking what it has found.
BATCH_SECONDS: int = 150

# A planted bug may allocate without end.
MOST_MEMORY: int = 8 << 30

Json = dict[str, Any]


@dataclass(frozen=True)
class Catch:
    by: str
    """An invariant, `failure` for a panic or a stuck task, or `hang`."""
    net: str
    seed: int | None = None
    steps: int | None = None
    """Of the shrunk scenario."""


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def copy_tree(tree: Path) -> None:
    """The copies are new files, so cargo cannot take what it built from an earlier patch for current."""
    shutil.rmtree(tree, ignore_errors=True)
    skipped = shutil.ignore_patterns("target", ".git", "permitsim-out", "__pycache__")
    shutil.copytree(ROOT, tree, symlinks=True, ignore=skipped, copy_function=shutil.copy)


def build_optimised(tree: Path, target: Path, settings: dict[str, str] | None = None) -> Path | None:
    """None if it does not compile. Cargo's messages then are in `build.log`, beside the tree."""
    command = ["cargo", "build", "--locked", "--release", "--package", "permitsim", "--target-dir", str(target)]
    with (tree.parent / "build.log").open("w") as log:
        built = subprocess.run(command, cwd=tree, stderr=log, env=os.environ | (settings or {}), check=False)
    return Path(shutil.copy(target / "release/permitsim", tree.parent)) if built.returncode == 0 else None


def limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))


def explore(binary: Path, first: int, end: int, *flags: str, timeout: int | None = None) -> Json:
    with tempfile.TemporaryDirectory() as out:
        seeds = ["--first-seed", str(first), "--seeds", str(end - first)]
        command = [str(binary), "explore", "--json", "--out", out, *seeds, *flags]
        ran = subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, check=False, preexec_fn=limit_memory
        )
    if ran.returncode not in (0, 1):
        raise subprocess.CalledProcessError(ran.returncode, command, stderr=ran.stderr)
    result: Json = json.loads(ran.stdout)
    return result


def search(binary: Path) -> Catch | None:
    """The first thing that the generated search finds, with no built-in scenario to help it."""
    done = {"direct": 0, "turmoil": 0}
    for net, end in BATCHES:
        try:
            result = explore(binary, done[net], end, "--net", net, timeout=BATCH_SECONDS)
        except subprocess.TimeoutExpired:
            return Catch("hang", net)
        except subprocess.CalledProcessError:
            return Catch("failure", net)
        done[net] = end
        if found := result["violations"] + result["failures"]:
            best = min(found, key=lambda one: (not one["reproduces"], one["steps"]))
            seed = min(one["first_seed"] for one in found)
            return Catch(best.get("invariant", "failure"), net, seed, best["steps"] if best["reproduces"] else None)
    return None
