#!/usr/bin/env python3
"""What the proxy of `permitsim run` costs beside a direct connection, and the memory of held requests. Linux only.

All traffic goes to an nginx that this script starts on loopback. Exits 1 if the memory misses its target.
"""

import argparse
import base64
import contextlib
import os
import re
import resource
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from measuring import add_binary_option, give_up, require

ROUNDS: int = 5
REQUESTS: int = 1_000
LARGE_BYTES: int = 10**9
HELD: int = 1_000
MAX_HELD_MIB: int = 100


@dataclass(frozen=True)
class Proxy:
    pid: int
    url: str

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 0

    @property
    def authorization(self) -> str:
        return "Basic " + base64.b64encode(urlsplit(self.url).netloc.partition("@")[0].encode()).decode()


@contextlib.contextmanager
def origin(folder: Path) -> Iterator[str]:
    (folder / "small").write_bytes(b"x" * 100)
    with (folder / "large").open("wb") as file:
        file.truncate(LARGE_BYTES)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    temporary = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; sendfile on; {temporary}"
        f" keepalive_requests 10000000; server {{ listen 127.0.0.1:{port}; root {folder}; }} }}"
    )
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as server:
        while not (folder / "pid").exists():
            if server.poll() is not None:
                give_up("nginx did not start")
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@contextlib.contextmanager
def proxy(permitsim: Path, home: Path, *flags: str | Path) -> Iterator[Proxy]:
    """It has a terminal on which nobody answers."""
    screen, terminal = os.openpty()
    command = [permitsim, "run", "--allow-local", "--home", home, *flags, "--", "sh", "-c", "echo $http_proxy; exec sleep 9999"]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, stderr=terminal, text=True) as child:
        assert child.stdout
        try:
            yield Proxy(child.pid, child.stdout.readline().strip())
        finally:
            child.terminate()
    os.close(screen)
    os.close(terminal)


def curl(figure: str, url: str, *flags: str) -> float:
    """The median of one of curl's figures."""
    command = ["curl", "-qfsS", "--noproxy", "", "-w", f"%{{stderr}}%{{{figure}}}\n", *flags, url]
    ran = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if ran.returncode != 0:
        give_up(ran.stderr[-500:])
    return statistics.median(map(float, ran.stderr.split()))


def wrk(folder: Path, site: str, through: Proxy | None) -> float:
    script = folder / "request.lua"
    script.write_text(f'wrk.path = "{site}/small"\nwrk.headers["Proxy-Authorization"] = "{through.authorization if through else ""}"')
    server = f"http://127.0.0.1:{through.port}" if through else site
    report = subprocess.check_output(["wrk", "-t1", "-c50", "-d2s", "-s", script, server], text=True)
    rate = re.search(r"Requests/sec: +([\d.]+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        give_up(report)
    return float(rate[1])


def compare(title: str, sides: dict[str, Callable[[], float]]) -> None:
    """The sides take turns, so that a busy moment of the machine falls on all. The first is the direct one."""
    medians = [statistics.median(side) for side in zip(*([measure() for measure in sides.values()] for _ in range(ROUNDS)))]
    print(f"{title:42}" + "".join(f"{name} {value:,.0f} ({value / medians[0]:.2f})   " for name, value in zip(sides, medians)))


def speed(permitsim: Path, folder: Path) -> None:
    with origin(folder) as site, proxy(permitsim, folder / "home", "--answer", "session") as through:
        ways = {
            "direct": ["--proxy", ""],
            "HTTP": ["--proxy", through.url],
            "CONNECT": ["--proxy", through.url, "--proxytunnel"],
            "SOCKS5": ["--proxy", through.url.replace("http:", "socks5h:")],
        }
        many = f"{site}/small?[1-{REQUESTS}]"
        measures: dict[str, Callable[[list[str]], float]] = {
            "a request on a new connection, µs": lambda way: 1e6 * curl("time_total", many, *way, "-H", "Connection: close"),
            "a request on a kept-alive connection, µs": lambda way: 1e6 * curl("time_total", many, *way),
            "one download, MB/s": lambda way: curl("speed_download", f"{site}/large", *way) / 1e6,
        }
        for title, measure in measures.items():
            compare(title, {name: lambda way=way: measure(way) for name, way in ways.items()})  # type: ignore[misc]
        compare("requests a second on 50 connections", {"direct": lambda: wrk(folder, site, None), "HTTP": lambda: wrk(folder, site, through)})


def held_mib(permitsim: Path, folder: Path, hosts: int, body: int) -> float:
    """No prompt is answered, so no name is looked up or reached. The recording shows that each request was held."""
    story = folder / "held.toml"
    with contextlib.ExitStack() as stack, proxy(permitsim, folder / "home", "--record", story) as through:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", through.port))) for _ in range(HELD)]
        answered = select.poll()
        for number, client in enumerate(clients):
            head = f"POST http://h{number % hosts}.invalid/ HTTP/1.1\r\nHost: h\r\nContent-Length: {body}\r\n"
            client.setblocking(False)
            client.send(f"{head}Proxy-Authorization: {through.authorization}\r\n\r\n".encode() + bytes(body))
            answered.register(client, select.POLLIN)
        if answered.poll(3_000):
            give_up("a request was not held")
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{through.pid}/status").read_text())
    if not peak or story.read_text().count("{ request = ") != HELD:
        give_up("not every request reached the engine")
    return int(peak[1]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary_option(parser)
    permitsim = parser.parse_args().permitsim
    require("curl", "nginx", "wrk")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    with tempfile.TemporaryDirectory() as scratch:
        speed(permitsim, Path(scratch))
        peaks = {shape: held_mib(permitsim, Path(scratch), *shape) for shape in [(1, 0), (HELD, 0), (HELD, 200_000)]}
    for (hosts, body), peak in peaks.items():
        missed = f"  MISSED: at most {MAX_HELD_MIB}" if peak > MAX_HELD_MIB else ""
        print(f"{HELD:,} held requests for {hosts:,} hosts, with bodies of {body:,} bytes: {peak:.1f} MiB{missed}")
    return int(max(peaks.values()) > MAX_HELD_MIB)


if __name__ == "__main__":
    sys.exit(main())
