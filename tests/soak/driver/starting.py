"""Starts a service on a free port, with whatever else it needs."""

import ssl
import subprocess
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from service import Process, Run, Service, launched

ANY_PORT = "127.0.0.1:0"
# Longer than any patience, so that a stopped or starved gateway answers late, and never with a timeout.
NO_TIMEOUT = "3600000"
# For a while the gateway keeps a connection for each call that was under way at once, as when 30 clients vanish.
GATEWAY_POOL = 64


async def port_of(process: Process, announcement: str = "listening on") -> int:
    return int((await process.printed(rf"{announcement} 127\.0\.0\.1:(\d+)\n"))[1])


def certificate(run: Run) -> Path:
    """With its key, under the names that the gateway and the shop look for."""
    path = run.scratch / "cert.pem"
    if not path.exists():
        subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=soak "
                       "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem".split(),
                       cwd=run.scratch, check=True, capture_output=True)
    return path


@asynccontextmanager
async def serving_gateway(run: Run, settings: Mapping[str, str] | None) -> AsyncIterator[Service]:
    roots = str(certificate(run))
    flags = ["--listen", ANY_PORT, "--timeout", NO_TIMEOUT]
    async with launched(run, ["shop", *flags, "--inventory", ANY_PORT, "--delay", "2"]) as shop:
        flags += ["--catalog", f"https://127.0.0.1:{await port_of(shop)}", "--upstream-ca", roots,
                  "--inventory", f"https://127.0.0.1:{await port_of(shop, 'inventory on')}", "--deadline", NO_TIMEOUT]
        async with launched(run, ["gateway", *flags], settings) as gateway:
            yield Service(gateway, await port_of(gateway), ssl.create_default_context(cafile=roots), GATEWAY_POOL)
        await shop.terminate()


@asynccontextmanager
async def serving(run: Run, name: str, settings: Mapping[str, str] | None = None) -> AsyncIterator[Service]:
    if name == "gateway":
        async with serving_gateway(run, settings) as service:
            yield service
    else:
        async with launched(run, [name, "--listen", ANY_PORT], settings) as process:
            yield Service(process, await port_of(process))
