"""What the benchmarks share: finding the binary and their tools, and measuring one process."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn


@dataclass(frozen=True)
class Cost:
    cpu_ms: float
    peak_mib: float


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def require(*programs: str) -> None:
    """Each is named as its Debian package is."""
    if missing := [program for program in programs if not shutil.which(program)]:
        give_up(f"not installed: apt-get install {' '.join(missing)}")


def binary(text: str) -> Path:
    if not Path(text).is_file():
        give_up(f"{text} does not exist: run `cargo build --release`")
    return Path(text).resolve()


def add_binary_option(parser: argparse.ArgumentParser) -> None:
    built = Path(__file__).parent.parent / "target/release/permitsim"
    parser.add_argument("--permitsim", type=binary, default=str(built), help="the binary to measure")


def measure(command: list[str], expected_status: int = 0) -> Cost:
    """Through GNU time, which is small: Linux reports a parent's size as the least peak of its children."""
    with tempfile.NamedTemporaryFile("r") as peak:
        child = subprocess.Popen(["time", "-q", "-f", "%M", "-o", peak.name, *command], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != expected_status:
            give_up(f"{' '.join(command)} exited {child.returncode}")
        return Cost((usage.ru_utime + usage.ru_stime) * 1000, int(peak.read()) / 1024)
