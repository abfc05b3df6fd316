#!/usr/bin/env python3
"""How the time and memory of `permitsim verify` grow with a history's length, in many shapes. Needs GNU time.

Each shape is judged at a quarter of its length and at the whole. Exits 0 if all meet their targets, 1 if one misses,
and 2 if a history is not judged as expected.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import Cost, add_binary_option, measure, require

# For four times the events. Quadratic time would give 16.
MAX_TIME_RATIO: float = 7
MAX_MEMORY_RATIO: float = 1.5

Event = dict[str, object]


def start(session: str = "s", rules: str = "") -> Event:
    return {"event": "start", "session": session, "rules": rules}


def of(request: object, event: str, **fields: object) -> Event:
    return {"event": event, "id": str(request), **fields}


def host(number: int, **fields: object) -> Event:
    return of(number, "request", host=f"h{number}.example") | fields


def command(number: int, *argv: str, escalated: bool = True) -> Event:
    return of(number, "command", argv=argv, escalated=escalated)


def reviewed(request: Event, answer: str, save: str | None = None) -> Iterator[Event]:
    yield request
    yield of(request["id"], "prompt", proposed=request.get("argv"))
    yield of(request["id"], "answer", **{"with": answer})
    if save:
        yield of(request["id"], "save", outcome=save)
    allowed = answer.startswith("allow") and (save != "failed" or "argv" in request)
    yield of(request["id"], "verdict", allowed=allowed)


def crashing(number: int, session: str) -> list[Event]:
    saving = list(reviewed(host(number), "allow-always"))[:-1]
    return [start(session, 'prefix_rule(["rm"], "forbidden")'), *saving, {"event": "crash", "session": session}]


def crowd(number: int) -> Iterator[Event]:
    """An owner, and 99,999 waiters."""
    members = range(number * 100_000, (number + 1) * 100_000)
    yield from (host(member, host="h.example") for member in members)
    yield from [of(members[0], "prompt"), of(members[0], "answer", **{"with": "allow-once"})]
    yield from (of(member, "verdict", allowed=True) for member in members)


def restrictions(events: int) -> list[Event]:
    rules = (
        f'prefix_rule(["tool{n}"], "forbidden")\nprefix_rule(["git", "x{n}"], "prompt")\n' for n in range(events // 100)
    )
    return [start(rules="".join(rules))]


@dataclass(frozen=True)
class Shape:
    name: str
    round: Callable[[int], Iterable[Event]]
    opening: Callable[[int], list[Event]] = lambda _events: [start()]
    keeps_more: bool = False
    """Ever more is open or in force, so memory has no target."""
    status: int = 0


SHAPES: list[Shape] = [
    Shape("once", lambda n: reviewed(host(n, call=f"c{n}"), "allow-once")),
    Shape("once, one host and id", lambda _: reviewed(host(0), "allow-once")),
    Shape(
        "once, rules not shown",
        lambda n: reviewed(host(n), "allow-once"),
        lambda _: [{"event": "start", "session": "s"}],
    ),
    Shape("denied", lambda n: reviewed(host(n), "deny")),
    Shape("dropped", lambda n: [host(n), of(n, "prompt"), of(n, "drop"), of(n, "withdraw")]),
    Shape("dropped, one id, never withdrawn", lambda n: [host(n, id="a"), of("a", "prompt"), of("a", "drop")]),
    Shape("failed saves", lambda n: reviewed(host(n), "allow-always", "failed")),
    Shape("failed saves, one host", lambda n: reviewed(host(n, host="h.example"), "allow-always", "failed")),
    Shape("failed saves of prefixes", lambda n: reviewed(command(n, "make", str(n)), "allow-always", "failed")),
    Shape("crashes, one session name", lambda n: crashing(n, "s")),
    Shape("crashes, new session names", lambda n: crashing(n, f"s{n}")),
    Shape(
        "turns",
        lambda n: [{"event": "turn"}, *reviewed(command(n, "make", str(n)), "allow-once"), {"event": "end-turn"}],
    ),
    Shape(
        "one left open",
        lambda n: reviewed(host(n, host="h.example"), "deny"),
        lambda _: [start(), host(-1, host="h.example")],
    ),
    Shape("100,000 open at once", crowd),
    Shape("all violations", lambda n: [host(n), of(n, "verdict", allowed=True)], status=1),
    Shape("never answered", lambda n: [host(n), of(n, "prompt")], keeps_more=True),
    Shape("never withdrawn", lambda n: [host(n), of(n, "prompt"), of(n, "drop")], keeps_more=True),
    Shape("always, with no save", lambda n: reviewed(host(n), "allow-always"), keeps_more=True),
    Shape("saved hosts", lambda n: reviewed(host(n), "allow-always", "committed"), keeps_more=True),
    Shape(
        "saved prefixes", lambda n: reviewed(command(n, "make", str(n)), "allow-always", "committed"), keeps_more=True
    ),
    Shape(
        "many restrictions",
        lambda n: [command(n, "git", f"y{n}", escalated=False), of(n, "verdict", allowed=True)],
        restrictions,
        keeps_more=True,
    ),
]


def cost(permitsim: Path, history: Path, shape: Shape, events: int, semantics: str | None) -> Cost:
    header: Event = {"format": 1, "engine": "benchmark", "semantics": semantics}
    rounds = itertools.chain.from_iterable(map(shape.round, itertools.count()))
    lines = itertools.chain([header], shape.opening(events), itertools.islice(rounds, events))
    with history.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return measure([str(permitsim), "verify", str(history)], shape.status)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help="a part of its name (default: all)")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--no-model", action="store_true", help="leave `semantics` out of the header")
    options = parser.parse_args()
    require("time")
    shapes = [shape for shape in SHAPES if any(part in shape.name for part in options.shapes or [""])]
    if not shapes:
        parser.error(f"no such shape; there are: {'; '.join(shape.name for shape in SHAPES)}")

    missed_any = False
    print(f"{'shape':34}{'CPU, s':>8}{'ratio':>7}{'peak, MiB':>11}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        history, semantics = Path(scratch) / "history.jsonl", None if options.no_model else "strict"
        for shape in shapes:
            quarter, whole = (
                cost(options.permitsim, history, shape, options.events // part, semantics) for part in (4, 1)
            )
            time, memory = whole.cpu_ms / quarter.cpu_ms, whole.peak_mib / quarter.peak_mib
            missed = time > MAX_TIME_RATIO or (memory > MAX_MEMORY_RATIO and not shape.keeps_more)
            missed_any |= missed
            figures = f"{whole.cpu_ms / 1000:8.1f}{time:7.1f}{whole.peak_mib:11.0f}{memory:7.2f}"
            print(f"{shape.name:34}{figures}{'  MISSED' if missed else ''}", flush=True)
    return int(missed_any)


if __name__ == "__main__":
    sys.exit(main())
