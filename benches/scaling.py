#!/usr/bin/env python3
"""What `permitsim replay` costs for 1,000 steps and for 10,000, in several shapes of scenario. Needs GNU time.

Exits 0 if every shape meets the target, 1 if one misses it, and 2 if a scenario does not pass.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

from measuring import Cost, add_binary_option, measure, require

SIZES: tuple[int, int] = (1_000, 10_000)
MAX_RATIO: float = 12.0
# Its job grows with the square of its length, since an atomic commit rewrites the whole file.
UNTIMED: str = "growing-file"

# A story, which is told how many of its steps will be taken.
Shape = Callable[[int], Iterator[str]]


def request(name: str, host: str, more: str = "") -> str:
    return f'request = {{ id = "{name}", host = "{host}.example.com"{more} }}'


def answer(name: str, reply: str) -> str:
    return f'answer = {{ to = "{name}", with = "{reply}" }}'


def allowed(name: str) -> str:
    return f'expect = {{ allowed = "{name}" }}'


def hosts(_: int) -> Iterator[str]:
    """Ever more hosts are approved for the session, and each is used again."""
    for n in count():
        yield from [request(f"a{n}", f"h{n}"), answer(f"a{n}", "allow-for-session")]
        yield from [request(f"b{n}", f"h{n}"), allowed(f"b{n}")]


def waiters(steps: int) -> Iterator[str]:
    """Every request waits for one answer."""
    yield from (request(f"r{n}", "one") for n in range(steps - 2))
    yield from [answer("r0", "allow-once"), allowed(f"r{steps - 3}")]


def prompts(steps: int) -> Iterator[str]:
    """All prompts are open before the first is answered."""
    yield from (request(f"r{n}", f"h{n}") for n in range(steps // 2))
    yield from (answer(f"r{n}", "allow-once") for n in count())


def calls(steps: int) -> Iterator[str]:
    """All calls are active at once, and queue for a prompt about one host."""
    for n in range(steps // 4):
        yield from [f'call = {{ id = "c{n}" }}', request(f"r{n}", "one", f', call = "c{n}"')]
    for n in count():
        yield from [answer(f"r{n}", "deny"), f'finish = {{ call = "c{n}" }}']


def restarts(_: int) -> Iterator[str]:
    """The session restarts again and again, with a prompt open."""
    yield from [request("first", "saved"), answer("first", "allow-always")]
    for n in count():
        yield from [request(f"a{n}", f"h{n}"), "restart = {}", request(f"b{n}", "saved"), allowed(f"b{n}")]


def commands(_: int) -> Iterator[str]:
    """Ever more commands are approved for the session, and each is run again."""
    for n in count():
        first, again = (f'command = {{ id = "{x}{n}", run = "make task{n}", escalated = true }}' for x in "ab")
        yield from [first, answer(f"a{n}", "allow-for-session"), again, allowed(f"b{n}")]


def races(_: int) -> Iterator[str]:
    """Each answer races a second request and the drop of its owner. A race counts as one step here."""
    for n in count():
        members = [answer(f"a{n}", "allow-once"), request(f"b{n}", f"h{n}"), f'drop = "a{n}"']
        yield from [request(f"a{n}", f"h{n}"), f"race = [{', '.join(f'{{ {step} }}' for step in members)}]"]


def sessions(_: int) -> Iterator[str]:
    """Ever more sessions run side by side, and each finishes one request and keeps another open."""
    for n in count():
        yield from [f'start = {{ id = "s{n}" }}', request(f"a{n}", "one"), answer(f"a{n}", "allow-for-session")]
        yield request(f"b{n}", "other")


def discards(steps: int) -> Iterator[str]:
    """All calls are active at once, each with a prompt open, and none is finished."""
    for n in range(steps // 4):
        yield from [f'call = {{ id = "c{n}" }}', request(f"r{n}", f"h{n}", f', call = "c{n}"')]
    for n in count():
        yield from [f'discard = "c{n}"', answer(f"r{n}", "deny")]


def unsaved(_: int) -> Iterator[str]:
    """Ever more commands run although their rule could not be saved."""
    for n in count():
        yield f'command = {{ id = "a{n}", run = "make task{n}", escalated = true }}'
        yield from ['fault = { op = "write" }', answer(f"a{n}", "allow-always"), allowed(f"a{n}")]


def power_losses(_: int) -> Iterator[str]:
    """Every commit fails, for a full disk or a power loss, and temporary files pile up."""
    for n in count():
        yield from [request(f"a{n}", f"h{n}"), 'fault = { op = "write", error = "ENOSPC" }']
        yield from [answer(f"a{n}", "allow-always"), request(f"b{n}", f"h{n}"), 'hold = { op = "rename" }']
        yield from [answer(f"b{n}", "allow-always"), "power-loss = {}", "start = {}"]


def saving(every_50: list[str]) -> Iterator[str]:
    for n in count():
        yield from every_50 if n and n % 50 == 0 else []
        yield from [request(f"a{n}", f"h{n}"), answer(f"a{n}", "allow-always")]
        yield from [request(f"b{n}", f"h{n}"), allowed(f"b{n}")]


def amendments(_: int) -> Iterator[str]:
    """Every fourth step saves a rule. After 50 rules, the file is removed and the session restarts."""
    return saving(["remove = {}", "restart = {}"])


def growing_memory(_: int) -> Iterator[str]:
    """The same with no restart, so the session keeps all the rules."""
    return saving(["remove = {}"])


def growing_file(_: int) -> Iterator[str]:
    """The same with no removal either, so the file keeps them too."""
    return saving([])


SHAPES: dict[str, Shape] = {
    shape.__name__.replace("_", "-"): shape
    for shape in [hosts, waiters, prompts, calls, restarts, commands, races, sessions]
    + [discards, unsaved, power_losses, amendments, growing_memory, growing_file]
}


def write_scenario(path: Path, shape: Shape, steps: int) -> Path:
    lines = "".join(f"  {{ {step} }},\n" for step in islice(shape(steps), steps))
    path.write_text(f"format = 1\nsteps = [\n{lines}]\n")
    return path


def medians(commands: list[list[str]], runs: int) -> list[Cost]:
    """The commands take turns, so that a busy spell falls on all alike."""
    rounds = [[measure(command) for command in commands] for _ in range(runs)]
    return [
        Cost(statistics.median(cost.cpu_ms for cost in costs), statistics.median(cost.peak_mib for cost in costs))
        for costs in zip(*rounds)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"default: {', '.join(SHAPES)}")
    add_binary_option(parser)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--timeline", action="store_true", help="print each run's timeline, in place of --json")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the scenarios to this existing directory")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    require("time")

    replay = [str(options.permitsim), "replay", *([] if options.timeline else ["--json"])]
    sizes = "".join(f"{size:>10,}" for size in SIZES)
    print(f"{'':<16}{'CPU time, ms':>20}{'':8}{'peak memory, MiB':>20}\n{'steps':<16}" + f"{sizes}{'ratio':>8}" * 2)
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder: Path = options.keep or Path(scratch)
        for name in options.shapes or SHAPES:
            paths = [write_scenario(folder / f"{name}-{size}.toml", SHAPES[name], size) for size in SIZES]
            few, many = medians([[*replay, str(path)] for path in paths], options.runs)
            pairs = [(few.cpu_ms, many.cpu_ms), (few.peak_mib, many.peak_mib)]
            met = all(large / small <= MAX_RATIO for small, large in (pairs[1:] if name == UNTIMED else pairs))
            columns = "".join(f"{small:10.1f}{large:10.1f}{large / small:8.1f}" for small, large in pairs)
            print(f"{name:<16}{columns}{'' if met else f'  MISSED: at most {MAX_RATIO:g}'}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
