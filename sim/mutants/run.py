#!/usr/bin/env python3
"""Plants each bug in a copy of the tree, and sees whether the check that it names finds it.

A patch starts with what the mistake is, a blank line, `Breaks: NAME`, and unless it is for `search`, `Layer: LAYER`.
For a search, NAME is the invariant: it must fire, and the shrunk scenario must fail again. For `fuzz` it is the target,
which must fail when it starts from no input. For the other layers it is the test that must fail.
Prints JSON. Exits 1 if a patch survives or no longer applies, and 2 on any other trouble.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from searching import ROOT, copy_tree, explore, give_up

HERE: Path = Path(__file__).resolve().parent
# Small batches first: most bugs fall at once, and this is a debug build.
BATCH_ENDS: tuple[int, ...] = (200, 1_000, 3_000, 8_000)
FUZZ_SECONDS: int = 120
# A test that only falls short of its floor, or cannot run, has not seen the bug.
NO_CATCH: tuple[str, ...] = ("cases were judged", "was never judged", "could not be confined", "skipped: ")


class Layer(StrEnum):
    SEARCH = "search"
    TURMOIL = "turmoil"
    LOOM = "loom"
    PROPERTIES = "properties"
    FUZZ = "fuzz"
    LIVE = "live"


SEARCH_FLAGS: dict[Layer, list[str]] = {Layer.SEARCH: [], Layer.TURMOIL: ["--net", "turmoil"]}
TEST_FILES: dict[Layer, str] = {Layer.LOOM: "models", Layer.PROPERTIES: "properties", Layer.LIVE: "live"}


@dataclass(frozen=True)
class Mutant:
    patch: Path
    mistake: str
    breaks: str
    layer: Layer


@dataclass
class Verdict:
    name: str
    mistake: str
    layer: Layer
    caught: bool = False
    message: str | None = None
    """What the check said."""
    test: str | None = None
    # The rest is for searches.
    invariant: str | None = None
    runs: int | None = None
    """How many runs it took, from seed 0; or how many it survived."""
    steps: int | None = None
    also_fired: list[str] = field(default_factory=list)
    scenario: str | None = None
    passes_once_fixed: bool | None = None

    def __str__(self) -> str:
        effort = f" in run {self.runs}, {self.steps} steps" if self.steps else ""
        fate = f"caught{effort}" if self.caught else "SURVIVED"
        return f"{self.name:31}{self.layer:11}{self.invariant or self.test}: {fate}"


def read(patch: Path) -> Mutant:
    form = rf"(.+?)\n\nBreaks: (\S+)\n(?:Layer: ({'|'.join(Layer)})\n)?\n"
    header = re.match(form, patch.read_text(), re.DOTALL) if patch.is_file() else None
    if not header:
        give_up(f"{patch}: expected a patch that starts as `run.py --help` describes; the layers are {', '.join(Layer)}")
    return Mutant(patch, " ".join(header[1].split()), header[2], Layer(header[3] or Layer.SEARCH))


def apply(mutant: Mutant, tree: Path, *flags: str) -> bool:
    # Inside some other repository, `git apply` would skip these paths in silence.
    alone = os.environ | {"GIT_CEILING_DIRECTORIES": str(tree.parent)}
    return subprocess.run(["git", "apply", *flags, mutant.patch], cwd=tree, env=alone).returncode == 0


def build(tree: Path, test_file: str, program: str) -> Path:
    """Always as a test, so that the dependencies are built once. Builds never go to the tree's own target."""
    command = ["test", "--no-run", "--test", test_file]
    flags = ["--locked", "--quiet", "--message-format=json-render-diagnostics", "--target-dir", str(tree.parent / "target")]
    built = subprocess.run(["cargo", *command, *flags], cwd=tree, capture_output=True, text=True)
    if built.returncode != 0:
        give_up(f"{built.stderr}\nthe copy in {tree} does not build")
    made = [json.loads(line) for line in built.stdout.splitlines()]
    return next(Path(one["executable"]) for one in made if one.get("executable") and one["target"]["name"] == program)


def build_binary(tree: Path) -> Path:
    return build(tree, "check", "permitsim")


def hunt(mutant: Mutant, binary: Path, seeds: int) -> Verdict:
    verdict = Verdict(mutant.patch.stem, mutant.mistake, mutant.layer, invariant=mutant.breaks)
    for end in [end for end in BATCH_ENDS if end < seeds] + [seeds]:
        result = explore(binary, verdict.runs or 0, end, *SEARCH_FLAGS[mutant.layer])
        found = {one["invariant"]: one for one in result["violations"]}
        wanted = found.pop(mutant.breaks, None)
        verdict.runs, verdict.also_fired = end, sorted({*verdict.also_fired, *found})
        if wanted and wanted["reproduces"]:
            verdict.caught, verdict.runs = True, wanted["first_seed"] + 1
            verdict.message, verdict.steps, verdict.scenario = wanted["message"], wanted["steps"], wanted["text"]
            break
    return verdict


def build_tests(layer: Layer, tree: Path) -> Path:
    return build(tree, TEST_FILES[layer], TEST_FILES[layer])


def test(mutant: Mutant, program: Path, tree: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([program, "--exact", mutant.breaks, "--nocapture"], capture_output=True, text=True, cwd=tree)


def fails_its_test(mutant: Mutant, tree: Path) -> Verdict:
    ran = test(mutant, build_tests(mutant.layer, tree), tree)
    fell_short = "interleavings" in ran.stdout or any(words in ran.stderr for words in NO_CATCH)
    caught = ran.returncode not in (0, -signal.SIGKILL) and not fell_short
    panic = re.search(r"panicked at .*\n(.*)", ran.stderr)
    return Verdict(mutant.patch.stem, mutant.mistake, mutant.layer, caught, panic[1] if panic else None, mutant.breaks)


def fails_its_fuzzer(mutant: Mutant, tree: Path) -> Verdict:
    """A target that merely judged nothing has no failing input."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--empty", "--time", str(FUZZ_SECONDS), "--out", out, "--target-dir", str(tree.parent / "fuzz-target")]
        ran = subprocess.run([tree / "fuzz/run.py", *flags, mutant.breaks], capture_output=True, text=True)
        if ran.returncode not in (0, 1):
            give_up(ran.stderr)
        log = "".join(path.read_text(errors="replace") for path in Path(out).glob("*.log"))
    panic = re.search(r"panicked at .*\n(.*)", log)
    return Verdict(mutant.patch.stem, mutant.mistake, mutant.layer, bool(panic), panic[1] if panic else None, mutant.breaks)


def judge(mutant: Mutant, tree: Path, seeds: int) -> Verdict:
    if mutant.layer == Layer.FUZZ:
        return fails_its_fuzzer(mutant, tree)
    return fails_its_test(mutant, tree) if mutant.layer in TEST_FILES else hunt(mutant, build_binary(tree), seeds)


def passes(binary: Path, scenario: str) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        file.write(scenario)
        file.flush()
        return subprocess.run([binary, "replay", file.name], capture_output=True).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the patches to try, without .patch (default: all)")
    parser.add_argument("--layer", type=Layer, choices=Layer, help="only the patches for this layer")
    parser.add_argument("--check", action="store_true", help="only check that each patch applies")
    parser.add_argument("--seeds", type=int, default=20_000, help="runs that a bug must fall within (default: 20000)")
    parser.add_argument("--time", type=int, metavar="SECONDS", help="after the first patch, begin none past this time")
    parser.add_argument("--work", type=Path, default=ROOT / "target" / "mutants", help="for the copy and its builds")
    args = parser.parse_args()
    mutants = [read(patch) for patch in [HERE / f"{name}.patch" for name in args.names] or sorted(HERE.glob("*.patch"))]
    mutants = [mutant for mutant in mutants if args.layer in (None, mutant.layer)]
    if not mutants:
        give_up("no patch was chosen")

    stale = [mutant.patch.name for mutant in mutants if not apply(mutant, ROOT, "--check")]
    if stale:
        print(f"no longer applies: {', '.join(stale)}; make the same mistake in today's code", file=sys.stderr)
        return 1
    if args.check:
        print(f"all {len(mutants)} patches apply", file=sys.stderr)
        return 0

    tree = args.work.resolve() / "tree"
    copy_tree(tree)
    unpatched = Path(shutil.copy(build_binary(tree), args.work.resolve() / "unpatched"))
    clean = explore(unpatched, 0, BATCH_ENDS[0])
    if not clean["ok"]:
        give_up("the search fails with no bug planted; run `permitsim explore`")
    on_turmoil = any(mutant.layer == Layer.TURMOIL for mutant in mutants)
    if on_turmoil and not explore(unpatched, 0, BATCH_ENDS[0], *SEARCH_FLAGS[Layer.TURMOIL])["ok"]:
        give_up("the search on turmoil fails with no bug planted; run `permitsim explore --net turmoil`")
    programs = {layer: build_tests(layer, tree) for layer in {mutant.layer for mutant in mutants} & TEST_FILES.keys()}
    for mutant in mutants:
        if mutant.layer in programs and "ok. 1 passed" not in test(mutant, programs[mutant.layer], tree).stdout:
            give_up(f"{mutant.patch.name}: with no bug planted, the test {mutant.breaks} fails or does not exist")
    verdicts: list[Verdict] = []
    began = time.monotonic()
    for mutant in mutants:
        if verdicts and args.time is not None and time.monotonic() - began > args.time:
            break
        if not apply(mutant, tree):
            give_up(f"{mutant.patch.name} does not apply to the copy in {tree}")
        verdict = judge(mutant, tree, args.seeds)
        if not apply(mutant, tree, "--reverse"):
            give_up(f"{mutant.patch.name} cannot be taken out of the copy in {tree}")
        verdict.passes_once_fixed = passes(unpatched, verdict.scenario) if verdict.scenario else None
        print(verdict, file=sys.stderr)
        verdicts.append(verdict)

    ok = all(verdict.caught for verdict in verdicts)
    untried = [mutant.patch.stem for mutant in mutants[len(verdicts) :]]
    head = {"format": 1, "part": "mutants", "ok": ok, "source_hash": clean["source_hash"]}
    print(json.dumps(head | {"mutants": [asdict(one) for one in verdicts], "untried": untried}, indent=2))
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
