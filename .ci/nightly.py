"""Runs the long searches within a time budget, and writes a result file for each part, for `permitsim audit`.

Exits 1 on a violation, a surviving planted bug, an invariant that was never exercised, or a part that ran nothing.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

ROOT: Path = Path(__file__).resolve().parent.parent
# More than any night gets through, and small enough that every seed is exact as a JSON number.
SEEDS_A_NIGHT: int = 10**11
# Of the recorded scenarios. A release on which more are skipped has changed in some way.
LEAST_LIVE_SCENARIOS: int = 50
SEEDS_A_SCENARIO: int = 200
SECONDS_A_ROUND_TRIP: int = 6
# The share of cargo-mutants' mutants that the search catches, as docs/benchmarks.md has it.
USUALLY_CAUGHT: float = 0.76

Json = dict[str, Any]
Item = TypeVar("Item")


class Broken(Exception):
    """A tool gave no result."""


@dataclass
class Job:
    """One part's run: what it is given, and what it has found."""

    permitsim: Path
    night: int
    shard: tuple[int, int]
    seconds: float
    reproducers: Path
    corpus: Path
    evidence: Json = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def share_of(self, items: Sequence[Item]) -> list[Item]:
        mine = list(items[self.shard[0] - 1 :: self.shard[1]])
        if not mine:
            raise Broken("nothing ran: there are more shards than things to run")
        return mine


def ask(*command: str | Path) -> Json:
    """The JSON that a tool prints, whether or not it found something."""
    ran = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if ran.returncode not in (0, 1) or not ran.stdout.startswith("{"):
        raise Broken(f"`{Path(command[0]).name}` exited with {ran.returncode} and gave no result")
    result: Json = json.loads(ran.stdout)
    return result


def build(*command: str) -> Path:
    """The one program that this cargo command makes."""
    flags = ["--locked", "--message-format=json-render-diagnostics"]
    built = subprocess.run(["cargo", *command, *flags], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if built.returncode != 0:
        raise Broken("the build failed")
    made = [json.loads(line) for line in built.stdout.splitlines()]
    return next(Path(one["executable"]) for one in made if one.get("executable") and one["target"]["name"] == command[-1])


def explore(job: Job, name: str, *flags: str | Path) -> Json:
    result = ask(job.permitsim, "explore", "--json", "--out", job.reproducers / name, *flags)
    job.evidence.setdefault("searches", []).append(result)
    for found in result["violations"] + result["failures"]:
        job.problems.append(f"{found.get('invariant', 'failure')}: {found['message']} ({found['scenario']})")
    if result["runs"] == 0:
        job.problems.append(f"nothing ran in {name}")
    return result


def explore_for(seconds: float, job: Job, name: str, *flags: str | Path) -> Json:
    """A search that is given more than it can do, so that the audit must not take its stopping for unfinished work."""
    result = explore(job, name, *flags, "--time", f"{max(1, round(seconds))}s")
    result["open_ended"] = True
    return result


def excused(evidence: Json) -> list[str]:
    """A line for each invariant and cause. The result file has the examples."""
    counts: Counter[tuple[str, str]] = Counter()
    for result in evidence.get("searches", []) + evidence.get("scenarios", []) + evidence.get("targets", []):
        for one in result["excuses"] + result.get("excuses_under_other_seeds", []):
            counts[one["invariant"], one["cause"]] += one.get("count", 1)
    return [f"excused: {invariant}, {cause}: {count}" for (invariant, cause), count in sorted(counts.items())]


def search(job: Job, *flags: str) -> None:
    seeds = ["--first-seed", str(job.night * SEEDS_A_NIGHT), "--seeds", str(SEEDS_A_NIGHT)]
    result = explore_for(job.seconds, job, "random", *seeds, "--shard", "{}/{}".format(*job.shard), *flags)
    job.problems += [f"{one['name']} was never exercised" for one in result["invariants"] if one["exercised"] == 0]


def scenarios(job: Job) -> None:
    topics = job.share_of(sorted(path.name for path in ROOT.glob("scenarios/*/")))
    seeds = ["--seed", str(job.night * SEEDS_A_NIGHT), "--seeds", str(SEEDS_A_SCENARIO)]
    replayed = ask(job.permitsim, "replay", "--json", *seeds, *(f"builtin:{topic}" for topic in topics))["scenarios"]
    job.evidence["scenarios"] = replayed
    job.problems += [f"{one['name']} failed ({one['repeat']})" for one in replayed if not one["ok"]]


def exhaustive(job: Job) -> None:
    """Every scenario must complete with two faults in a run. Wider bounds get what time is left, and may not."""
    end = time.monotonic() + job.seconds
    paths = job.share_of(sorted(ROOT.glob("scenarios/exhaustive/*.toml")))
    runs: dict[Path, int] = {}
    for path in paths:
        result = explore(job, path.stem, "--exhaustive", path, "--faults=2")
        job.problems += [] if result["complete"] else [f"{path.stem} did not complete"]
        runs[path] = result["runs"]
    wider = [(path, bounds) for path in sorted(paths, key=runs.__getitem__) for bounds in ((2, 4), (3, 2))]
    for done, (path, (faults, preemptions)) in enumerate(wider):
        seconds = (end - time.monotonic()) / (len(wider) - done)
        if seconds >= 1:
            bounds = [f"--faults={faults}", f"--preemptions={preemptions}"]
            explore_for(seconds, job, f"{path.stem}-{faults}-{preemptions}", "--exhaustive", path, *bounds)


def reduction(job: Job) -> None:
    """The exhaustive search must find what it finds with `--full`: on the scenarios, and with a bug planted."""
    script = [str(ROOT / "sim/mutants/reduction.py"), "--seed", str(job.night * job.shard[1] + job.shard[0])]
    for name, flags in (("scenarios", ["--permitsim", str(job.permitsim)]), ("planted", ["--planted"])):
        result = ask(*script, *flags, "--time", str(round(job.seconds / 2)), "--each", str(max(1, round(job.seconds / 40))))
        job.evidence.setdefault("reduction", {})[name] = result
        job.problems += result["differences"]


def loom(job: Job) -> None:
    """Each model has a process of its own, since loom may abort on a deadlock."""
    program = build("test", "--no-run", "--test", "models")
    names = re.findall(r"^(\w+): test$", subprocess.check_output([program, "--list"], text=True), re.MULTILINE)
    for name in job.share_of(names):
        with tempfile.TemporaryDirectory() as out:
            settings = os.environ | {"PERMITSIM_LOOM_DEEP": "1", "PERMITSIM_LOOM_OUT": out}
            ran = subprocess.run([program, "--exact", name, "--nocapture"], env=settings, capture_output=True, text=True)
            model: Json = json.loads(Path(out, f"{name}.json").read_text())
        job.evidence.setdefault("models", []).append(model | {"ok": ran.returncode == 0})
        if ran.returncode != 0:
            log = job.reproducers / f"{name}.txt"
            log.write_text(f"PERMITSIM_LOOM_DEEP=1 cargo test --test models {name}\n{ran.stdout}{ran.stderr}")
            job.problems.append(f"{name} failed ({log})")


def fuzz(job: Job) -> None:
    names = job.share_of(sorted(path.stem for path in ROOT.glob("fuzz/fuzz_targets/*.rs")))
    each = str(max(1, round(job.seconds / len(names))))
    targets = ask(ROOT / "fuzz/run.py", "--time", each, "--out", job.reproducers, "--corpus", job.corpus, *names)["targets"]
    job.evidence["targets"] = targets
    job.problems += [f"{one['name']} failed ({', '.join(one['reproducers'])})" for one in targets if not one["ok"]]
    job.problems += [f"nothing ran in {name}" for name in set(names) - {one["name"] for one in targets if one["runs"]}]


def mutants(job: Job) -> None:
    """Each night has another order, so that a budget too short for all still gets round to each."""
    names = job.share_of(sorted(path.stem for path in ROOT.glob("sim/mutants/*.patch")))
    random.Random(job.night).shuffle(names)
    result = ask(ROOT / "sim/mutants/run.py", "--time", str(round(job.seconds)), *names)
    job.evidence |= {"mutants": result["mutants"], "untried": result["untried"]}
    job.problems += [f"{one['name']} survived" for one in result["mutants"] if not one["caught"]]
    job.problems += [] if result["mutants"] else ["nothing ran"]


def sample(job: Job) -> None:
    """Some mutants change nothing, so only too many survivors are a problem. The result has each one's diff."""
    seed = job.night * job.shard[1] + job.shard[0]
    result = job.evidence["sample"] = ask(ROOT / "sim/mutants/sample.py", "--seed", str(seed), "--time", str(round(job.seconds)))
    caught, tried = result["caught"], len(result["tried"])
    # The margin is three standard deviations at most, so that a short night does not fail by chance.
    if caught < USUALLY_CAUGHT * tried - 1.5 * tried**0.5:
        job.problems.append(f"the search caught only {caught} of {tried} sampled mutants")


def is_known(invariant: str, replayed: Json) -> bool:
    """Whether a known fault explains why Codex breaks an invariant that our model keeps."""
    if differences := replayed["model_differences"]:
        return any(one["listed_as"] for one in differences)
    # Codex did just what the model does. The simulator sees that a start has lost its rules, and counts that once.
    # From outside the rules seem to be in force, so a command that gets past them also lacks consent.
    broken = {one["invariant"] for one in replayed["violations"]}
    return invariant == "allow-has-consent" and {invariant, "crash-never-loosens"} <= broken


def live(job: Job) -> None:
    """Our engine must hold on its real ports. Codex has faults that we know of, so only news of it is a problem."""
    seeds = ["--first-seed", str(job.night * SEEDS_A_NIGHT), "--seeds", str(SEEDS_A_NIGHT), "--shard", "{}/{}".format(*job.shard)]
    explore_for(job.seconds / 5, job, "self", "--target", "self", *seeds)
    for name, version in (("pinned", []), ("newest", ["latest"])):
        installed = subprocess.run([ROOT / ".ci/codex", *version], stdout=subprocess.PIPE, text=True)
        if installed.returncode != 0:
            raise Broken(f"the {name} Codex could not be installed")
        target, out = ["--target", installed.stdout.strip(), "--json"], job.reproducers / name
        replayed = ask(job.permitsim, "replay", "builtin:recorded", *target)
        found = ask(job.permitsim, "explore", *target, *seeds, "--time", f"{max(1, round(job.seconds * 2 / 5))}s", "--out", out)
        (out / "scenarios.json").write_text(json.dumps(replayed))
        ask(job.permitsim, "audit", "--json", "--out", out / "audit", out / "result.json", out / "scenarios.json")
        job.evidence.setdefault("codex", {})[name] = {"target": found["target"], "runs": found["runs"], "audit": str(out / "audit")}
        news = [f"{one['name']} failed" for one in replayed["scenarios"] if not one["ok"] and "skipped" not in one]
        news += [f"seed {one['seed']}: {one['message']}" for one in found["model_differences"] if not one["listed_as"]]
        passed = sum(one["ok"] for one in replayed["scenarios"])
        news += [f"only {passed} recorded scenarios passed"] if passed < LEAST_LIVE_SCENARIOS else []
        for one in (one for one in found["violations"] if one["reproduces"] and not one["in_model"]):
            # A long story may meet a listed difference by chance. Once it is shrunk, it has only what it needs.
            shrunk = ask(job.permitsim, "replay", one["scenario"], *target)["scenarios"][0]
            news += [] if is_known(one["invariant"], shrunk) else [f"{one['scenario']}: {one['message']}"]
        news += [one["message"] for one in found["failures"]] + ([] if found["runs"] else ["nothing ran"])
        job.problems += [f"on Codex {found['target']['version']}, {one}" for one in news]


def imports(job: Job) -> None:
    """A story that is run on Codex and imported from its home must replay to the same verdicts."""
    installed = subprocess.run([ROOT / ".ci/codex"], stdout=subprocess.PIPE, text=True)
    if installed.returncode != 0:
        raise Broken("the pinned Codex could not be installed")
    stories = max(1, round(job.seconds / SECONDS_A_ROUND_TRIP))
    seeds = ["--first-seed", str(job.night * SEEDS_A_NIGHT + (job.shard[0] - 1) * stories), "--seeds", str(stories)]
    out = job.reproducers / "homes"
    shutil.rmtree(out, ignore_errors=True)
    result = ask(sys.executable, ".ci/round_trip.py", "--permitsim", job.permitsim, "--target", installed.stdout.strip(), "--out", out, *seeds)
    job.evidence["imports"] = {"compared": result["compared"], "differing": len(result["differing"])}
    job.problems += [f"{story}: {found[0]}" for story, found in result["differing"].items()] + ([] if result["compared"] else ["nothing ran"])


# Each with its share of the budget. Those that can finish early come first, and leave their time to the rest.
PARTS: dict[str, tuple[Callable[[Job], None], int]] = {
    "scenarios": (scenarios, 1),
    "loom": (loom, 1),
    "mutants": (mutants, 5),
    "sample": (sample, 3),
    "exhaustive": (exhaustive, 2),
    "reduction": (reduction, 2),
    "fuzz": (fuzz, 5),
    "live": (live, 3),
    "imports": (imports, 1),
    "turmoil": (lambda job: search(job, "--net", "turmoil"), 2),
    "search": (search, 4),
}


def verdict(problems: Sequence[str], untried: Sequence[str]) -> str:
    """Planted bugs that were left untried fail nothing, but a night with some has not plainly passed."""
    word = "FAILED" if problems else "INCOMPLETE" if untried else "passed"
    return f"{word} ({len(untried)} planted bug{'s' * (len(untried) > 1)} left untried)" if untried else word


def duration(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9]\d*)([smh])", text)):
        raise argparse.ArgumentTypeError("write a length of time, such as 90s, 10m or 2h")
    return int(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]]


def shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("write it as K/N with K from 1 to N, such as 2/8")
    return int(match[1]), int(match[2])


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=".ci/nightly", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {', '.join(PARTS)}")
    parser.add_argument("--time", type=duration, default="2h", help="for all the parts together (default: 2h)")
    parser.add_argument("--shard", type=shard, default="1/1", metavar="K/N", help="this machine's share of each part")
    parser.add_argument("--night", type=int, default=int(time.time()) // 86400, help="picks the seeds (default: by date)")
    parser.add_argument("--out", type=Path, default=ROOT / "target/nightly", help="default: target/nightly")
    parser.add_argument("--corpus", type=Path, default=ROOT / "target/corpus", help="default: target/corpus")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}; there are {', '.join(PARTS)}")
    return args


def main() -> int:
    args = options()
    parts = [part for part in PARTS if part in (args.parts or PARTS)]
    # An earlier night's result must not stand in for one that is cut short, or never begun.
    for part in parts:
        (args.out / "{}-{}-of-{}.json".format(part, *args.shard)).unlink(missing_ok=True)
    permitsim = build("build", "--release", "--bin", "permitsim")
    commit = subprocess.run("git describe --always --dirty --abbrev=40 --exclude=*".split(), cwd=ROOT, capture_output=True)
    with tempfile.TemporaryDirectory() as out:
        source_hash = ask(permitsim, "explore", "--json", "--seeds", "1", "--out", out)["source_hash"]
    stamp = {"format": 1, "commit": commit.stdout.decode().strip() or None, "source_hash": source_hash, "night": args.night}

    left = float(args.time)
    problems: list[str] = []
    untried: list[str] = []
    for done, part in enumerate(parts):
        run, weight = PARTS[part]
        name = "{}-{}-of-{}".format(part, *args.shard)
        result = args.out.resolve() / f"{name}.json"
        seconds = left * weight / sum(PARTS[later][1] for later in parts[done:])
        job = Job(permitsim, args.night, args.shard, seconds, result.parent / "reproducers" / name, args.corpus.resolve())
        job.reproducers.mkdir(parents=True, exist_ok=True)
        began = time.monotonic()
        try:
            run(job)
        except Broken as error:
            job.problems.append(str(error))
        took = time.monotonic() - began
        # A part that overruns, as with a cold build, takes nothing from the rest.
        left -= min(took, seconds)
        head = {"part": part, "shard": dict(zip(("number", "of"), args.shard)), "seconds": round(took)}
        text = json.dumps(stamp | head | {"ok": not job.problems, "problems": job.problems} | job.evidence, indent=2)
        result.with_suffix(".tmp").write_text(text + "\n")
        result.with_suffix(".tmp").replace(result)
        line = f"{part:11}{verdict(job.problems, job.evidence.get('untried', []))} in {took:.0f} s: {result}"
        print(line, *job.problems, *excused(job.evidence), sep="\n  ", flush=True)
        problems += job.problems
        untried += job.evidence.get("untried", [])
    print(f"{'the night':11}{verdict(problems, untried)}")
    return int(bool(problems))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Broken as error:
        print(error, file=sys.stderr)
        sys.exit(2)
