#!/usr/bin/env python3
"""A small approval engine that logs a history for `permitsim verify`. docs/histories.md describes the format.

    examples/logging_engine.py | permitsim verify -           # no violation
    examples/logging_engine.py --bug | permitsim verify -     # no-allow-after-failed-commit

It only decides: it contacts nothing and runs no command. Its rule file is in a temporary folder.
"""

import argparse
import json
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

Answer = Literal["allow-once", "allow-always", "deny"]
Outcome = Literal["committed", "failed", "in-doubt"]

RULE = 'network_rule(host={}, protocol="https", decision="allow")\n'


def log(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


class RuleFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.draft = path.with_suffix(".new")

    def read(self) -> str:
        try:
            return self.path.read_text()
        except FileNotFoundError:
            return ""

    def append(self, line: str) -> Outcome:
        try:
            with self.draft.open("w") as draft:
                draft.write(self.read() + line)
                draft.flush()
                os.fsync(draft.fileno())
            self.draft.replace(self.path)
        except OSError:
            return "failed"
        # The rule is in the file now, but a power loss can take it out until the folder is synced.
        try:
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError:
            return "in-doubt"
        return "committed"


class Session:
    """Allows the hosts that its rules name, and asks about the others."""

    def __init__(self, name: str, rules: RuleFile, has_bug: bool) -> None:
        self.name = name
        self.rules = rules
        self.has_bug = has_bug
        text = rules.read()
        self.allowed: set[str] = {json.loads(host) for host in re.findall(r'host=(".*"), protocol=', text)}
        log("start", session=name, rules=text)

    def may_reach(self, request: str, host: str, ask: Callable[[str], Answer]) -> bool:
        log("request", session=self.name, id=request, host=host)
        allowed = host in self.allowed or self.review(request, host, ask)
        log("verdict", id=request, allowed=allowed)
        return allowed

    def review(self, request: str, host: str, ask: Callable[[str], Answer]) -> bool:
        log("prompt", id=request)
        answer = ask(host)
        log("answer", id=request, **{"with": answer})
        match answer:
            case "allow-once":
                return True
            case "allow-always":
                return self.remember(request, host)
            case "deny":
                return False

    def remember(self, request: str, host: str) -> bool:
        if self.has_bug:
            # The host is allowed before it is saved, and stays so if saving fails.
            self.allowed.add(host)
        line = RULE.format(json.dumps(host))
        outcome = self.rules.append(line)
        log("save", id=request, outcome=outcome, rule=line)
        if outcome == "committed":
            self.allowed.add(host)
        return outcome == "committed"


def tell_story(rules: RuleFile, has_bug: bool) -> None:
    session = Session("main", rules, has_bug)
    session.may_reach("a", "docs.example", lambda _: "allow-once")
    session.may_reach("b", "api.example", lambda _: "allow-always")

    # A folder in the draft's place makes the next save fail.
    rules.draft.mkdir()
    session.may_reach("c", "ads.example", lambda _: "allow-always")
    rules.draft.rmdir()
    # That rule was not saved, so the user must be asked again.
    session.may_reach("d", "ads.example", lambda _: "deny")

    log("crash", session="main")
    session = Session("main", rules, has_bug)
    session.may_reach("e", "api.example", lambda _: "deny")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bug", action="store_true", help="keep allowing a host whose rule could not be saved")
    options = parser.parse_args()
    print(json.dumps({"format": 1, "engine": "logging-engine 1.0", "semantics": "strict"}))
    with tempfile.TemporaryDirectory() as folder:
        tell_story(RuleFile(Path(folder) / "default.rules"), options.bug)
    log("end")


if __name__ == "__main__":
    main()
