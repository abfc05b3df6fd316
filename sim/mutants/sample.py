#!/usr/bin/env python3
"""Runs the generated search against a seeded sample of the mutants that cargo-mutants makes of the engine.

A build for each would take minutes. So each is put in as a second body of its function, behind a switch: mutant K
is on when the variable MUTANT is K. Those that do not compile in that form are passed over. Prints JSON, with the diff
of each survivor. Some mutants change no behaviour, so a survivor is something to read, and the exit status is 0.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

from searching import OUT_OF_REACH, ROOT, Json, build_optimised, copy_tree, give_up, search

VERSION: str = "27.1.0"
SWITCH: str = """
pub(crate) fn is_mutant(number: usize) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("MUTANT").ok()?.parse().ok());
    *CHOSEN == Some(number)
}
"""


@dataclass(frozen=True)
class Mutant:
    number: int
    file: str
    line: int
    diff: str
    start: int
    """The offset in its file of its function's opening brace."""
    body: str


def offset(text: str, place: Json) -> int:
    """Lines and columns count characters, from 1."""
    return sum(len(line) + 1 for line in text.split("\n")[: place["line"] - 1]) + int(place["column"]) - 1


def as_second_body(number: int, listed: Json) -> Mutant | None:
    """None if it cannot be one. It relies on rustfmt, which ends a signature's last line with the brace."""
    if not listed["function"]:
        return None
    text = (ROOT / listed["file"]).read_text()
    first, end = (offset(text, listed["function"]["span"][side]) for side in ("start", "end"))
    left, right = (offset(text, listed["span"][side]) for side in ("start", "end"))
    signature = re.compile(r"^[^/\n]*\bfn \w+(?s:.*?)\{$", re.MULTILINE).search(
        text, text.rfind("\n", 0, first) + 1, end
    )
    # Two bodies that return `impl Trait` would need one type.
    if not signature or signature.end() > left or re.search(r"->.*\bimpl\b", signature[0]):
        return None
    start = signature.end() - 1
    body = text[start:left] + listed["replacement"] + text[right:end]
    return Mutant(number, listed["file"], listed["span"]["start"]["line"], listed["diff"], start, body)


def plant(mutants: list[Mutant], tree: Path) -> dict[Mutant, range]:
    """Returns the bytes that each takes up in its file."""
    by_file: dict[str, list[Mutant]] = defaultdict(list, {"src/lib.rs": []})
    for mutant in sorted(mutants, key=lambda mutant: mutant.start):
        by_file[mutant.file].append(mutant)
    shutil.copytree(ROOT / "src", tree / "src", dirs_exist_ok=True, copy_function=shutil.copy)
    places: dict[Mutant, range] = {}
    for file, own in by_file.items():
        text, planted, copied = (ROOT / file).read_text(), b"", 0
        for mutant in own:
            planted += text[copied : mutant.start + 1].encode()
            branch = f"\nif crate::is_mutant({mutant.number}) {{ return {mutant.body}; }}".encode()
            places[mutant] = range(len(planted), len(planted) + len(branch))
            planted, copied = planted + branch, mutant.start + 1
        (tree / file).write_bytes(planted + (text[copied:] + (SWITCH if file == "src/lib.rs" else "")).encode())
    return places


def places_of_errors(tree: Path, target: Path) -> list[tuple[str, int]]:
    flags = ["--locked", "--release", "--message-format=json", "--target-dir", str(target)]
    checked = subprocess.run(
        ["cargo", "check", "--package", "permitsim-engine", *flags], cwd=tree, capture_output=True, check=False
    )
    messages = [json.loads(line).get("message") for line in checked.stdout.splitlines()]
    spans = [span for one in messages if one and one["level"] == "error" for span in one["spans"]]
    if checked.returncode and not spans:
        give_up(checked.stderr.decode())
    # An error inside a macro is placed where the macro is used, too.
    for span in spans:
        spans += [span["expansion"]["span"]] if span["expansion"] else []
    return [(span["file_name"], span["byte_start"]) for span in spans]


def those_that_compile(mutants: list[Mutant], tree: Path, target: Path) -> list[Mutant]:
    """The compiler reports one kind of error at a time, so this takes a few rounds."""
    while True:
        places, errors = plant(mutants, tree), places_of_errors(tree, target)
        if not errors:
            return mutants
        fit = [one for one in mutants if not any(file == one.file and byte in places[one] for file, byte in errors)]
        if fit == mutants:
            give_up(f"the copy in {tree} does not compile, and no mutant is to blame")
        mutants = fit


def list_mutants() -> list[Json]:
    if not shutil.which("cargo-mutants"):
        subprocess.run(["cargo", "install", "--locked", f"cargo-mutants@{VERSION}"], check=True)
    listing = subprocess.check_output(
        ["cargo", "mutants", "--package", "permitsim-engine", "--list", "--json"], cwd=ROOT
    )
    return [listed for listed in json.loads(listing) if not listed["file"].startswith(OUT_OF_REACH)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="how many to try (default: 100)")
    parser.add_argument("--seed", type=int, default=0, help="picks the sample (default: 0)")
    parser.add_argument("--time", type=int, metavar="SECONDS", help="after the first mutant, begin none past this time")
    parser.add_argument("--work", type=Path, default=ROOT / "target/sample", help="for the copy")
    parser.add_argument("--target-dir", type=Path, help="for the builds (default: in the work folder)")
    args = parser.parse_args()
    work: Path = args.work.resolve()
    tree, target = work / "tree", (args.target_dir or work / "target").resolve()
    listed = list_mutants()
    random.Random(args.seed).shuffle(listed)
    candidates = (as_second_body(number, one) for number, one in enumerate(listed[: 2 * args.count + 10], 1))
    copy_tree(tree)
    sample = those_that_compile([mutant for mutant in candidates if mutant], tree, target)[: args.count]
    plant(sample, tree)
    binary = build_optimised(tree, target)
    if not binary:
        give_up(f"the copy does not build; see {work / 'build.log'}")
    if search(binary):
        give_up("the search fails with no mutant switched on")

    tried: list[Json] = []
    began = time.monotonic()
    for mutant in sample:
        if tried and args.time is not None and time.monotonic() - began > args.time:
            break
        os.environ["MUTANT"] = str(mutant.number)
        catch = search(binary)
        fate = {"caught": asdict(catch)} if catch else {"caught": None, "diff": mutant.diff}
        tried.append({"number": mutant.number, "file": mutant.file, "line": mutant.line} | fate)
        print(f"{mutant.number} {mutant.file}:{mutant.line}", catch or "SURVIVED", file=sys.stderr)
    caught = sum(one["caught"] is not None for one in tried)
    passed_over = tried[-1]["number"] - len(tried)
    print(
        json.dumps(
            {"seed": args.seed, "of": len(listed), "passed_over": passed_over, "caught": caught, "tried": tried},
            indent=2,
        )
    )


if __name__ == "__main__":
    main()
