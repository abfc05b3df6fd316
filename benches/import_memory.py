#!/usr/bin/env python3
"""What `permitsim import` costs as a recorded transcript is padded with messages that it skips. Needs GNU time.

Exits 0 if peak memory meets the target, 1 if it misses it, and 2 if an import fails.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measuring import Cost, add_binary_option, measure, require

RECORDED: Path = Path(__file__).parent.parent / "sim/tests/recorded/transcripts/net-concurrent/transcript-1.jsonl"
MAX_RATIO: float = 1.5
# How many messages are added, and how many bytes of text each has.
PADDINGS: list[tuple[int, int]] = [(0, 0), (10_000, 100), (1_000_000, 100), (1, 200_000_000)]


def skipped(number: int, text: str) -> str:
    """In turn: a notification, an item that is no command, a request of either side, and a stray response."""
    direction, message = [
        ("out", {"method": "item/agentMessage/delta", "params": {"itemId": f"m{number}", "delta": text}}),
        ("out", {"method": "item/completed", "params": {"item": {"type": "reasoning", "content": [text]}}}),
        ("out", {"id": f"s{number}", "method": "item/tool/call", "params": {"arguments": text}}),
        ("in", {"id": f"c{number}", "method": "thread/list", "params": {"searchTerm": text}}),
        ("out", {"id": f"r{number}", "result": {"data": text}}),
    ][number % 5]
    return json.dumps({"dir": direction, "t_ms": 0, "msg": message}) + "\n"


def cost(permitsim: Path, folder: Path, messages: int, length: int) -> tuple[float, Cost]:
    transcript, lines = folder / "padded.jsonl", RECORDED.read_text().splitlines(keepends=True)
    with transcript.open("w") as file:
        file.writelines(lines[: len(lines) // 2])
        file.writelines(skipped(number, "x" * length) for number in range(messages))
        file.writelines(lines[len(lines) // 2 :])
    command = [str(permitsim), "import", str(transcript), "-r", "/dev/null", "--out", str(folder / "story.toml")]
    return transcript.stat().st_size / 1e6, measure(command)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    options = parser.parse_args()
    require("time")

    with tempfile.TemporaryDirectory() as scratch:
        rows = [cost(options.permitsim, Path(scratch), *padding) for padding in PADDINGS]
    ratios = [used.peak_mib / rows[0][1].peak_mib for _, used in rows]
    print(f"{'skipped':>10}{'file, MB':>10}{'CPU, ms':>10}{'peak, MiB':>11}{'ratio':>7}")
    for (messages, _), (size, used), ratio in zip(PADDINGS, rows, ratios):
        missed = f"  MISSED: at most {MAX_RATIO:g}" if ratio > MAX_RATIO else ""
        print(f"{messages:>10,}{size:10.2f}{used.cpu_ms:10.0f}{used.peak_mib:11.1f}{ratio:7.2f}{missed}")
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
