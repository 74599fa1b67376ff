"""examples/gateway beside its Go twin, between wrk and upstreams that take their time, all on loopback."""

import re
import ssl
import tempfile
import zlib
from contextlib import closing
from dataclasses import replace
from http.client import HTTPSConnection
from pathlib import Path
from threading import Event, Thread

from harness.model import Beat, Case, Peer, Run, Sample, Suite, Under
from harness.peers import built
from harness.process import finish
from harness.suites.services import ADDRESS, START_TIMEOUT, Server, requests_served, serving
from harness.toolchain import BenchError

HEADERS = ("Content-Type", "Cache-Control", "Allow", "Set-Cookie", "X-Request-Id")
RANDOM_ID = re.compile(r"[0-9a-f]{16}")
# The handshakes all come at once, and a request that timed out behind them would fail the run.
PATIENCE = ["--deadline", "20000", "--timeout", "20000"]


def make_certificate(certificate: Path, key: Path) -> None:
    names = ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1"]
    kind = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    finish(["openssl", "req", *kind, *names, "-out", str(certificate), "-keyout", str(key)])


def checksum_of_replies(server: Server, certificate: Path) -> int:
    """Follows one session through every kind of reply that a sound upstream leads to."""
    requests = [("GET", f"/products/item-{10**i}") for i in range(7)]
    requests += [("GET", "/products/UPPER"), ("GET", "/"), ("DELETE", "/products/1"), ("HEAD", "/products/1")]
    trust = ssl.create_default_context(cafile=certificate)
    cookie: dict[str, str] = {}
    replies = []
    with closing(HTTPSConnection("127.0.0.1", server.port, timeout=START_TIMEOUT, context=trust)) as client:
        for method, path in requests:
            client.request(method, path, headers=cookie)
            reply = client.getresponse()
            replies.append((reply.status, [reply.getheader(name) for name in HEADERS], reply.read()))
            if given := reply.getheader("Set-Cookie"):
                cookie = {"Cookie": given.partition(";")[0]}
    if replies[0][0] != 200:
        raise server.process.failure(f"the first reply was {replies[0]}")
    return zlib.crc32(RANDOM_ID.sub("ID", repr(replies)).encode())


def load(server: Server, connections: str, seconds: str) -> dict[str, float]:
    threads = [server.threads()]
    over = Event()

    def watch() -> None:
        while not over.wait(0.05):
            threads.append(server.threads())

    watcher = Thread(target=watch)
    watcher.start()
    try:
        cpu = server.cpu()
        url = f"https://127.0.0.1:{server.port}/products/item-1"
        wrk = finish(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", url])
        cpu = server.cpu() - cpu
    finally:
        over.set()
        watcher.join()
    per_request = cpu / requests_served(wrk.stdout)
    rate = float(wrk.stdout.partition("Requests/sec:")[2].split()[0])
    whole = {"wall": wrk.metrics["wall"], "cpu": cpu, "rss": server.peak_rss()}
    return {**whole, "rate": rate, "cpu_per_request": per_request, "threads": max(threads)}


def load_gateway(run: Run) -> Sample:
    connections, delay, seconds = run.arguments
    with tempfile.TemporaryDirectory() as folder, serving(Run([*run.helper, "--delay", delay], (), {}, ())) as upstream:
        certificate, key = Path(folder, "cert.pem"), Path(folder, "key.pem")
        make_certificate(certificate, key)
        ports = ADDRESS.findall(upstream.process.stdout.read_text())
        if len(ports) != 2:
            raise BenchError("the upstream did not name both of its ports")
        flags = ["--catalog", f"http://127.0.0.1:{ports[0]}", "--inventory", f"http://127.0.0.1:{ports[1]}"]
        flags += ["--cert", str(certificate), "--key", str(key), *PATIENCE]
        with serving(replace(run, command=[*run.command, *flags])) as server:
            return Sample(str(checksum_of_replies(server, certificate)), load(server, connections, seconds))


SUITE = Suite(
    "gateway",
    [
        Case(
            "https-2K",
            (
                Peer("Tern", built("bin/gateway"), env={"TERN_AGENT": "off"}),
                Peer("Go", lambda tools: [tools.go("gateway", debian_libraries=True)]),
            ),
            "2000 200 20",
            "10 5 1",
            [Beat("cpu_per_request", 1 / 0.7), Beat("rss", 1 / 0.6), Beat("rate", 1), Under("threads", 24)],
            measure=load_gateway,
            helper=lambda tools: [tools.go("gateway/upstream", debian_libraries=True)],
            megabytes=512,
        )
    ],
)
