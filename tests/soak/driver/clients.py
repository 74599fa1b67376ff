"""Clients that know what each reply must be."""

import asyncio
import json
import re
import socket
import ssl
import struct
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from random import Random

from service import Service, WrongValue

DISCONNECTED = (ConnectionError, ssl.SSLError, asyncio.IncompleteReadError)


class Refused(Exception):
    """The service says that something has run out."""


@dataclass
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def reset_on_close(self) -> None:
        if not self.writer.is_closing():
            at_once = struct.pack("ii", 1, 0)
            self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)


@asynccontextmanager
async def connected(service: Service, handshake: bool = True) -> AsyncIterator[Connection]:
    """With TLS, if the service has it and `handshake` is set."""
    tls = service.tls if handshake else None
    opening = asyncio.open_connection("127.0.0.1", service.port, ssl=tls,
                                      ssl_handshake_timeout=2 * service.run.patience if tls else None)
    connection = Connection(*await service.process.within_patience("connecting", opening))
    try:
        yield connection
    finally:
        connection.writer.transport.abort()


def payload(random: Random, largest: int) -> bytes:
    """Mostly small, with every size class now and then."""
    return random.randbytes(int((largest if random.random() < 0.02 else 2000) ** random.random()))


class Client(ABC):
    GREETING: bytes  # A request that changes nothing.
    GREEDY: bytes  # Likewise, with as large a reply as may be.

    def __init__(self, service: Service, random: Random) -> None:
        self.service = service
        self.random = random

    @abstractmethod
    async def exchange(self, connection: Connection) -> None:
        """Sends some requests and checks their replies."""

    async def audit(self, connection: Connection) -> None:
        """Checks all that the service should hold for this client."""
        await self.exchange(connection)

    @abstractmethod
    async def fill(self, connection: Connection) -> None:
        """Asks the service to hold 64 MiB or so for a moment."""

    def compare(self, got: bytes, wanted: bytes, what: object) -> None:
        if got != wanted:
            raise WrongValue(f"{self.service.name}: wrong value for {what!r:.200}: {got!r:.200}, not {wanted!r:.200}")
        self.service.run.counts["replies checked"] += 1

    async def keep_busy(self, stop: asyncio.Event) -> None:
        """Works until `stop`, and ends with an audit."""
        while True:
            mark = self.service.mark()
            try:
                async with connected(self.service) as connection:
                    for _ in range(self.random.randrange(1, 200)):
                        if stop.is_set():
                            return await self.service.process.within_patience("in an audit", self.audit(connection))
                        mark = self.service.mark()
                        await self.service.process.within_patience("without a reply", self.exchange(connection))
                        await asyncio.sleep(self.random.uniform(0, 2 * self.service.run.pause))
            except (*DISCONNECTED, Refused) as error:
                if not self.service.was_short_since(mark):
                    await asyncio.sleep(1)  # If it is dying, its own report says more.
                    raise self.service.process.failure(f"failed a client while nothing was short: {error!r}") from None
                self.service.run.counts["requests refused in a shortage"] += 1
                await asyncio.sleep(0.05)


def bulk(value: bytes | None) -> bytes:
    return b"$-1\r\n" if value is None else b"$%d\r\n%b\r\n" % (len(value), value)


def array(values: list[bytes]) -> bytes:
    return b"*%d\r\n" % len(values) + b"".join(map(bulk, values))


Step = tuple[list[bytes], bytes]  # A command and its reply.


class CacheClient(Client):
    """Has keys of its own, and a dictionary of what they hold."""

    GREETING = b"PING\r\n"
    GREEDY = array([b"ECHO", bytes(60_000)])
    KEYS = 600

    def __init__(self, service: Service, random: Random) -> None:
        super().__init__(service, random)
        self.prefix = random.randbytes(6).hex().encode()
        self.strings: dict[bytes, bytes] = {}
        self.lists: dict[bytes, list[bytes]] = {}
        self.in_doubt: set[bytes] = set()  # A command on each was sent, and the connection broke.

    def key(self, kind: bytes, count: int) -> bytes:
        return b"%b:%b:%d" % (self.prefix, kind, self.random.randrange(count))

    def read(self, key: bytes) -> Step:
        if key in self.lists:
            return [b"LRANGE", key, b"0", b"-1"], array(self.lists[key])
        return [b"GET", key], bulk(self.strings.get(key))

    def write(self, key: bytes, value: bytes) -> Step:
        self.lists.pop(key, None)
        self.strings[key] = value
        return [b"SET", key, value], b"+OK\r\n"

    def delete(self, key: bytes) -> Step:
        existed = key in self.strings or key in self.lists
        self.strings.pop(key, None)
        self.lists.pop(key, None)
        return [b"DEL", key], b":%d\r\n" % existed

    def list_step(self) -> Step:
        key = self.key(b"list", 20)
        items = self.lists.get(key, [])
        if self.random.random() < 0.1:
            return self.read(key)
        if len(items) <= self.random.randrange(40):
            self.lists[key] = [payload(self.random, 2000), *items]
            return [b"LPUSH", key, self.lists[key][0]], b":%d\r\n" % (len(items) + 1)
        self.lists[key] = items[1:]
        if len(items) == 1:
            del self.lists[key]
        return [b"LPOP", key], bulk(items[0])

    def any_step(self) -> Step:
        dice = self.random.randrange(16)
        if dice < 5:
            return self.read(self.key(b"string", self.KEYS))
        if dice < 10:
            return self.write(self.key(b"string", self.KEYS), payload(self.random, 400_000))
        if dice < 13:
            return self.list_step()
        if dice == 13:
            return self.delete(self.key(b"string", self.KEYS))
        if dice == 14:
            return [b"SET", self.key(b"brief", 1 << 30), payload(self.random, 2000), b"PX", b"200"], b"+OK\r\n"
        key = self.key(b"counter", 20)
        self.strings[key] = b"%d" % (int(self.strings.get(key, b"0")) + 1)
        return [b"INCR", key], b":%b\r\n" % self.strings[key]

    async def perform(self, connection: Connection, steps: list[Step]) -> None:
        written = {command[1] for command, _ in steps if command[0] not in (b"GET", b"LRANGE")}
        self.in_doubt |= written
        connection.writer.write(b"".join(array(command) for command, _ in steps))
        for command, wanted in steps:
            got = await connection.reader.readuntil(b"\r\n")
            if wanted.startswith(got):
                got += await connection.reader.readexactly(len(wanted) - len(got))
            self.compare(got, wanted, command)
        self.in_doubt -= written

    async def settle_doubts(self, connection: Connection) -> None:
        if keys := sorted(self.in_doubt):
            connection.writer.write(array([b"DEL", *keys]))
            await connection.reader.readuntil(b"\r\n")
            for key in keys:
                self.delete(key)
            self.in_doubt.clear()

    async def exchange(self, connection: Connection) -> None:
        await self.settle_doubts(connection)
        await self.perform(connection, [self.any_step() for _ in range(self.random.randrange(1, 100))])

    async def audit(self, connection: Connection) -> None:
        await self.settle_doubts(connection)
        await self.perform(connection, [self.read(key) for key in [*self.strings, *self.lists]])

    async def fill(self, connection: Connection) -> None:
        value = self.random.randbytes(self.random.choice((3000, 60_000)))
        for _ in range((64 << 20) // len(value) // 50):
            await self.perform(connection, [self.write(self.key(b"fill", 1 << 60), value) for _ in range(50)])


async def http_reply(connection: Connection) -> tuple[bytes, bytes]:
    """Its head and its body."""
    head = await connection.reader.readuntil(b"\r\n\r\n")
    body = await connection.reader.readexactly(int(head.partition(b"Content-Length:")[2].split()[0]))
    if head[9:10] == b"5":
        raise Refused(head)
    return head, body


class HttpClient(Client):
    GREETING = b"GET / HTTP/1.1\r\n\r\n"
    GREEDY = b"POST /echo HTTP/1.1\r\nContent-Length: 60000\r\n\r\n" + bytes(60_000)

    def any_request(self) -> tuple[bytes, bytes]:
        body = payload(self.random, 1 << 20)
        chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:7], body[7:]) if part)
        return self.random.choice([
            (self.GREETING, b"200 Hello, world!\n"),
            (b"GET /missing HTTP/1.1\r\n\r\n", b"404 Not Found\n"),
            (b"POST /echo HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body), b"200 " + body),
            (b"POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%b0\r\n\r\n" % chunks, b"200 " + body),
        ])

    async def perform(self, connection: Connection, requests: list[tuple[bytes, bytes]]) -> None:
        connection.writer.write(b"".join(request for request, _ in requests))
        for request, wanted in requests:
            head, body = await http_reply(connection)
            self.compare(head[9:13] + body, wanted, request)

    async def exchange(self, connection: Connection) -> None:
        await self.perform(connection, [self.any_request() for _ in range(self.random.randrange(1, 10))])

    async def fill(self, connection: Connection) -> None:
        # The server keeps nothing, so it takes many large requests at once, each a byte short.
        body = bytes(1 << 20)
        request = b"POST /echo HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)

        async def one() -> None:
            async with connected(self.service) as other:
                other.writer.write(request[:-1])
                await asyncio.sleep(0.3)

        await asyncio.gather(*(one() for _ in range(32)), return_exceptions=True)
        await self.perform(connection, [(request, b"200 " + body)])


class GatewayClient(Client):
    """Has a session, and knows which products it has seen in it."""

    GREETING = b"GET /health HTTP/1.1\r\n\r\n"
    GREEDY = b"GET /products/item-1 HTTP/1.1\r\n\r\n"

    def __init__(self, service: Service, random: Random) -> None:
        super().__init__(service, random)
        self.cookie = b""
        self.recent: list[str] = []

    async def exchange(self, connection: Connection) -> None:
        number = str(self.random.getrandbits(self.random.randrange(1, 60)))
        exists = self.random.random() < 0.9
        product = f"item-{number}" if exists else f"none-{number}"
        # If the reply is lost, nobody knows what the session holds, so the next request starts another.
        cookie, recent, self.cookie, self.recent = self.cookie, self.recent, b"", []
        connection.writer.write(b"GET /products/%b HTTP/1.1\r\nCookie: %b\r\n\r\n" % (product.encode(), cookie))
        head, body = await http_reply(connection)

        page = {"id": product, "name": f"Item {number}", "price": 100 * len(number), "recent": recent, "stock": len(product)}
        wanted = "200 " + json.dumps(page, separators=(",", ":")) if exists else '404 {"error":"Not Found"}'
        self.compare(head[9:13] + body.strip(), wanted.encode(), product)
        given = re.search(rb"Set-Cookie: (session=\w+)", head)
        if self.random.random() < 0.98:
            self.cookie, self.recent = given[1] if given else cookie, [*recent, product][-5:] if exists else recent

    async def fill(self, connection: Connection) -> None:
        # A request may have only 8 KiB, so it takes many at once, each with its calls to the upstreams.
        async def one() -> None:
            async with connected(self.service) as other:
                await GatewayClient(self.service, self.random).exchange(other)

        for outcome in await asyncio.gather(*(one() for _ in range(100)), return_exceptions=True):
            if isinstance(outcome, WrongValue):
                raise outcome
        await self.exchange(connection)


class WorkshopClient(Client):
    """The workshop checks its own objects."""

    GREETING = GREEDY = b"spin 1\n"
    JOBS = ("shelve", "shelve", "relay", "block", "spin", "thread", "destroy", "unwind", "dial")

    async def ask(self, connection: Connection, job: str, number: int) -> None:
        connection.writer.write(f"{job} {number}\n".encode())
        reply = await connection.reader.readuntil(b"\n")
        if reply == b"short\n":
            raise Refused(job)
        self.compare(reply, b"ok\n", job)

    async def exchange(self, connection: Connection) -> None:
        for job in self.random.sample(self.JOBS, 3):
            await self.ask(connection, job, self.random.getrandbits(60))

    async def fill(self, connection: Connection) -> None:
        await self.ask(connection, "fill", 64)


CLIENTS: dict[str, type[Client]] = {
    "cache": CacheClient, "gateway": GatewayClient, "http": HttpClient, "workshop": WorkshopClient}


@asynccontextmanager
async def under_load(clients: list[Client]) -> AsyncIterator[None]:
    stop = asyncio.Event()
    async with asyncio.TaskGroup() as group:
        for client in clients:
            group.create_task(client.keep_busy(stop))
        yield
        stop.set()
