#!/usr/bin/env python3
"""What `permitsim import --codex-home` costs as the log fills with rows of other sessions.

Needs GNU time and 1.2 GB of disk. Exits 0 if peak memory meets the target, 1 if not, and 2 if an import fails.
"""

import argparse
import json
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from measuring import add_binary_option, measure, require

RECORDED: Path = Path(__file__).parent.parent / "sim/tests/recorded/homes/failed-save"
MAX_RATIO: float = 1.5
OTHER_ROWS: list[int] = [0, 10_000, 1_000_000]
# The columns that are read, and the indexes of Codex 0.177.3.
TABLE: str = """
CREATE TABLE logs (id INTEGER PRIMARY KEY, ts, ts_nanos, target, thread_id, process_uuid, feedback_log_body);
CREATE INDEX idx_logs_ts ON logs(ts DESC, ts_nanos DESC, id DESC);
CREATE INDEX idx_logs_thread_id ON logs(thread_id);
CREATE INDEX idx_logs_thread_id_ts ON logs(thread_id, ts DESC, ts_nanos DESC, id DESC);
CREATE INDEX idx_logs_process_uuid_threadless_ts ON logs(process_uuid, ts DESC, ts_nanos DESC, id DESC)
WHERE thread_id IS NULL;
"""


def write_home(home: Path, others: int) -> Path:
    (home / "sessions").mkdir(parents=True)
    shutil.copy(RECORDED / "rollout-1.jsonl", home / "sessions")
    own = [json.loads(line) for line in (RECORDED / "log.jsonl").read_text().splitlines()]
    thread = [None, "thread"]
    rest = (
        (1000 + n, n, 0, "codex_core::session::handlers", thread[n % 2], f"pid:{n // 1000}", "x" * 900)
        for n in range(others)
    )
    log = sqlite3.connect(home / "logs_2.sqlite")
    log.executescript(TABLE)
    for rows in (own, rest):
        log.executemany("INSERT INTO logs VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    log.commit()
    log.close()
    return home / "logs_2.sqlite"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    permitsim = str(parser.parse_args().permitsim)
    require("time")

    print(f"{'other rows':>10}{'log, MB':>10}{'CPU, ms':>10}{'peak, MiB':>11}{'ratio':>7}")
    peaks: list[float] = []
    for others in OTHER_ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            log = write_home(Path(scratch) / "home", others)
            used = measure([permitsim, "import", "--codex-home", str(log.parent), "--out", f"{scratch}/story.toml"])
            peaks.append(used.peak_mib)
            size, ratio = log.stat().st_size / 1e6, peaks[-1] / peaks[0]
            print(f"{others:>10,}{size:10.1f}{used.cpu_ms:10.0f}{used.peak_mib:11.1f}{ratio:7.2f}")
    return int(max(peaks) / peaks[0] > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
