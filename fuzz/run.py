#!/usr/bin/env python3
"""Builds the fuzz targets with libFuzzer, runs each for a while, one at a time, and prints JSON.

Exits 1 if a target fails, makes no input of its own, or one of its claims was never judged, and 2 on any other trouble.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

HERE: Path = Path(__file__).resolve().parent
ROOT: Path = HERE.parent
# More inputs to start from, which other tests replay.
EXAMPLES: dict[str, Path] = {"scenario": ROOT / "scenarios", "transcript": ROOT / "sim/tests/recorded/transcripts"}
# libFuzzer allows 4096 bytes unless told.
LONGEST_INPUT: dict[str, int] = {
    "canonical": 512,
    "engine": 1024,
    "history": 16384,
    "lowering": 128,
    "rule_lines": 256,
    "rule_parser": 512,
    "socks": 512,
    "transcript": 16384,
}
# Nearly every story takes some edge a new number of times. For these, only a new edge makes an input worth keeping.
WHOLE_STORIES: tuple[str, ...] = ("engine", "history", "scenario", "transcript")
SECONDS_AN_INPUT: int = 120


@dataclass
class Count:
    name: str
    exercised: int
    abstained: int
    excused: int


@dataclass
class Excuses:
    """All those for one invariant that have one cause, with the rule and the file of the first."""

    invariant: str
    cause: str
    count: int
    rule: str
    file: str


@dataclass
class Result:
    name: str
    oracle: str
    seconds: int
    runs: int
    """The inputs that the fuzzer made. Those that it started from are not counted."""
    coverage: int
    """The edges that were reached in our own crates, the oracle included."""
    ok: bool
    reproducers: list[str]
    premises: list[Count]
    """How often each claim had something to judge. A fuzzer that fails does not say."""
    excuses: list[Excuses]

    def __str__(self) -> str:
        idle = [f"never judged: {one.name}" for one in self.premises if not one.exercised]
        verdict = "passed" if self.ok else " ".join(["FAILED", *self.reproducers, *idle])
        excused = "".join(f"\n  excused: {one.invariant}, {one.cause}: {one.count}" for one in self.excuses)
        return f"{self.name:12}{self.runs} runs in {self.seconds} s, {self.coverage} edges: {verdict}{excused}"


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def oracle(name: str) -> str:
    """The sentence at the top of the target's file."""
    return " ".join(re.findall(r"^//! (.*)", (HERE / "fuzz_targets" / f"{name}.rs").read_text(), re.MULTILINE))


def build(name: str, target: Path) -> Path:
    """With no sanitizer, since those need nightly Rust."""
    command = ["cargo", "build", "--locked", "--release", "--target-dir", str(target), "--bin", name]
    if subprocess.run(command, cwd=HERE, env=os.environ | {"RUSTC_WRAPPER": str(HERE / "instrument")}).returncode:
        give_up(f"{name} does not build; it needs a C++ compiler")
    return target / "release" / name


def last(pattern: str, log: str, default: str) -> str:
    return [default, *re.findall(pattern, log, re.MULTILINE)][-1]


def fuzz(name: str, program: Path, seconds: int, out: Path, corpus: Path, seeded: bool, may_repeat: bool = True) -> Result:
    grown, log_file, dictionary = corpus / name, out / f"{name}.log", HERE / "dictionaries" / f"{name}.dict"
    grown.mkdir(parents=True, exist_ok=True)
    flags = [f"-max_total_time={seconds}", f"-timeout={SECONDS_AN_INPUT}", f"-max_len={LONGEST_INPUT.get(name, 4096)}"]
    flags += [f"-artifact_prefix={out / name}-", "-print_final_stats=1"]
    # With this much code instrumented, the entropic schedule's bookkeeping takes most of the time.
    flags += ["-entropic=0", "-len_control=0"]
    flags += ["-use_counters=0"] if name in WHOLE_STORIES else []
    flags += [f"-dict={dictionary}"] if dictionary.exists() else []
    # New inputs go to the first folder only.
    folders = [grown, HERE / "corpus" / name, *([EXAMPLES[name]] if name in EXAMPLES else [])] if seeded else [grown]
    began = time.monotonic()
    with log_file.open("wb") as file:
        ran = subprocess.run([program, *flags, *folders], stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    log = log_file.read_text(errors="replace")
    premises = [Count(claim, **counts) for claim, counts in json.loads(last(r"^premises: (.*)", log, "{}")).items()]
    runs = int(last(r"^stat::number_of_executed_units: +(\d+)", log, "0")) - int(last(r"^#(\d+)\s+INITED", log, "0"))
    took = round(time.monotonic() - began)
    if ran.returncode == 0 and runs <= 0 and may_repeat:
        # Reading the corpus took all the time.
        return fuzz(name, program, 2 * took + seconds, out, corpus, seeded, may_repeat=False)
    ok = ran.returncode == 0 and runs > 0 and min((one.exercised for one in premises), default=0) > 0
    if ok:
        log_file.unlink()
    return Result(
        name=name,
        oracle=oracle(name),
        seconds=took,
        runs=max(runs, 0),
        coverage=int(last(r"^#\d+\s.* cov: (\d+)", log, "0")),
        ok=ok,
        reproducers=[] if ok else [*re.findall(r"Test unit written to (.*)", log), str(log_file)],
        premises=premises,
        excuses=[Excuses(**one) for one in json.loads(last(r"^excuses: (.*)", log, "[]"))],
    )


def main() -> int:
    known = sorted(path.stem for path in HERE.glob("fuzz_targets/*.rs"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"default: {', '.join(known)}")
    parser.add_argument("--time", type=int, default=60, metavar="SECONDS", help="for each target (default: 60)")
    parser.add_argument("--out", type=Path, default=HERE / "artifacts", help="for failing inputs (default: fuzz/artifacts)")
    parser.add_argument("--corpus", type=Path, default=ROOT / "target/corpus", help="grows (default: target/corpus)")
    parser.add_argument("--empty", action="store_true", help="start from no input at all, and keep none")
    parser.add_argument("--target-dir", type=Path, default=HERE / "target", help="for the build (default: fuzz/target)")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(known):
        parser.error(f"no such target: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if args.time < 1:
        parser.error("--time must be at least 1")

    args.out.mkdir(parents=True, exist_ok=True)
    programs = {name: build(name, args.target_dir.resolve()) for name in args.targets or known}
    targets = []
    for name, program in programs.items():
        with tempfile.TemporaryDirectory() as empty:
            corpus = Path(empty) if args.empty else args.corpus.resolve()
            result = fuzz(name, program, args.time, args.out.resolve(), corpus, seeded=not args.empty)
        print(result, file=sys.stderr)
        targets.append(asdict(result))
        if name == "engine":
            targets[-1]["invariants"] = targets[-1].pop("premises")
    ok = all(target["ok"] for target in targets)
    print(json.dumps({"format": 1, "ok": ok, "targets": targets}, indent=2))
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
