"""Runs generated stories on a real Codex, imports each from the home that it left, and replays that.

The replay must agree with its recording, allow the same commands, patches and requests as the live run, and accuse
Codex of nothing that the live run did not show. Prints JSON. Exits 1 if a story differs or none was compared.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# A run spends most of its time waiting for Codex to write its log.
STORIES_AT_ONCE: int = 8
# The rig makes a story's requests from commands of its own, which have this name.
RIG_COMMAND: str = "permitsim-call"
# One session's home shows all that these rest on, so the import must find them too.
SHOWN_BY_A_HOME: set[str] = {"no-allow-after-failed-commit"}


def ask(*command: str | Path) -> Json:
    ran = subprocess.run([*command, "--json"], capture_output=True, text=True)
    if ran.returncode not in (0, 1):
        raise RuntimeError(ran.stderr.strip())
    result: Json = json.loads(ran.stdout)
    return result


def allowed_in(history: Path) -> Counter[str]:
    """What was allowed, in words that do not depend on the names of steps."""
    subjects: dict[str, str] = {}
    allowed: Counter[str] = Counter()
    for line in map(json.loads, history.read_text().splitlines()):
        if line.get("event") == "request":
            host = line["host"].lower().strip("[]").rstrip(".")
            subjects[line["id"]] = f"{line.get('protocol', 'https')}://{host}:{line.get('port')}"
        elif line.get("event") == "command" and not line["argv"][-1].startswith(RIG_COMMAND):
            subjects[line["id"]] = f"`{line['argv'][-1]}`"
        elif line.get("event") == "patch":
            subjects[line["id"]] = "a patch"
        elif line.get("event") == "verdict" and line["allowed"] and line["id"] in subjects:
            allowed[subjects[line["id"]]] += 1
    return allowed


def differences(permitsim: Path, target: str, story: Path) -> list[str] | None:
    """None if the story could not be run to its end."""
    folder, history = story.with_suffix(""), story.with_suffix(".jsonl")
    home = folder / story.stem
    flags: list[str | Path] = ["--target", target, "--keep-homes", folder, "--history", history]
    live = ask(permitsim, "replay", story, *flags)["scenarios"][0]
    if "skipped" in live or live["failure"] or live["mismatches"]:
        return None
    found: list[str] = []
    allowed: Counter[str] = Counter()
    violated: set[str] = set()
    sessions = ask(permitsim, "import", "--codex-home", home, "--list")["sessions"]
    for session in sessions:
        imported, replayed = folder / f"{session['id']}.toml", folder / f"{session['id']}.jsonl"
        source: list[str | Path] = ["--codex-home", home, "--system-dir", home / "system", "--session", session["id"]]
        warnings = ask(permitsim, "import", *source, "--out", imported)["warnings"]
        found += [warning for warning in warnings if "could not be read" in warning]
        outcome = ask(permitsim, "replay", imported, "--history", replayed)["scenarios"][0]
        if first := outcome["first_divergence"]:
            found.append(f"{imported}:{first['line']}: {first['message']}")
        allowed += allowed_in(replayed)
        violated |= {one["invariant"] for one in outcome["violations"] if one["evidence"] == "observed"}
    allowed_live, violated_live = allowed_in(history), {one["invariant"] for one in live["violations"]}
    found += [f"{subject} is allowed only live" for subject in allowed_live - allowed]
    # A home does not show a stalled disk or a held lock, so the replay finishes a save that the live run left hanging.
    if not any(step in story.read_text() for step in ("{ hold =", "{ lock =")):
        found += [f"{subject} is allowed only in the replay" for subject in allowed - allowed_live]
    found += [f"only the import violates {invariant}" for invariant in sorted(violated - violated_live)]
    missed = violated_live & SHOWN_BY_A_HOME - violated if len(sessions) == 1 else set()
    return found + [f"only the live run violates {invariant}" for invariant in sorted(missed)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--permitsim", type=Path, required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the stories and their homes")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=40)
    args = parser.parse_args()

    args.out.mkdir(parents=True)
    seeds = ["--first-seed", str(args.first_seed), "--seeds", str(args.seeds), "--time", f"{args.seeds * 2}s"]
    places = ["--keep-stories", args.out / "stories", "--out", args.out / "search"]
    ask(args.permitsim, "explore", "--target", args.target, *seeds, *places)
    stories = sorted((args.out / "stories").glob("*.toml"))
    with ThreadPoolExecutor(STORIES_AT_ONCE) as pool:
        results = list(pool.map(lambda story: differences(args.permitsim, args.target, story), stories))
    compared = sum(result is not None for result in results)
    differing = {story.stem: result for story, result in zip(stories, results, strict=True) if result}
    print(json.dumps({"compared": compared, "differing": differing}, indent=2))
    return 1 if differing or not compared else 0


if __name__ == "__main__":
    sys.exit(main())
