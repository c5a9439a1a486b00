"""Pass downloads from node to node, so that each file crosses the site's uplink once.

A sender offers the files that its own download needs, while they arrive. No sender is trusted: a
node takes a file only with the checksum that its own package lists give. Both ends show the run's
certificate, so nobody else can connect or listen in.
"""

import contextlib
import fcntl
import json
import os
import shutil
import socket
import ssl
import struct
import tempfile
import threading
import time
from typing import IO, Any, Callable, Dict, Iterator, List, Optional

from provisioner.node import background
from provisioner.node.lock import SHARING as FOLDER
from provisioner.node.packages import bundled, downloads
from provisioner.node.system import Json, discard, modified, read, replacing

LINGER = 120
"""The seconds for which a sender waits for its own download to begin, and for a later taker."""
MOST_TAKERS = 64
CONNECT, SILENCE, PAUSE = 3, 30, 0.2
LONGEST_LINE, PIECE, MOST_PIECES = 1 << 20, 4 << 20, 16
FARTHEST = 10_000
"""The microseconds of a round trip beyond which a sender is at another site."""
TCP_INFO_RTT = 68
# A taker that would wait long tries its own download once, and goes on with what was faster.
TRIAL_AFTER, TRIAL, LONG_WAIT = 30, 10, 120
FAILURES = (OSError, ValueError, LookupError, TypeError)

_peers: Json = {}


def _context(identity: str, protocol: Any) -> ssl.SSLContext:
    """`identity` is the run's key and certificate. It reaches no file that has a name."""
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    with tempfile.TemporaryFile("w", dir=os.path.dirname(FOLDER)) as file:
        file.write(identity)
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        context.load_verify_locations(f"/proc/self/fd/{file.fileno()}")
    return context


def listen(identity: str, address: str, port: int) -> Json:
    """Become a sender. Returns the `port`, which is None if the node cannot."""
    try:
        context = _context(identity, ssl.PROTOCOL_TLS_SERVER)
        shutil.rmtree(FOLDER, ignore_errors=True)
        os.mkdir(FOLDER, 0o700)
        with socket.socket() as listener, open(f"{FOLDER}/busy", "w") as busy:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            listener.listen(MOST_TAKERS)
            if os.fork() == 0:
                try:
                    background.detach()
                    _serve(listener, context, busy.fileno())
                finally:
                    os._exit(0)
            return {"port": listener.getsockname()[1]}
    except OSError:
        return {"port": None}


def _serve(listener: socket.socket, context: ssl.SSLContext, busy: int) -> None:
    """Until the run removes the folder, or nobody has wanted anything for a while."""
    with open("/proc/self/comm", "w") as name:
        name.write("provision-share")  # by which a survey knows that this is nobody's work
    listener.settimeout(PAUSE)
    used = time.monotonic()
    while os.fstat(busy).st_nlink and time.monotonic() - used < LINGER:
        with contextlib.suppress(OSError):
            connection = listener.accept()[0]
            if threading.active_count() > MOST_TAKERS:
                connection.close()
            else:
                threading.Thread(target=_answer, args=(connection, context), daemon=True).start()
        if _is_downloading():
            used = time.monotonic()
        # Only a taker with the certificate keeps the port open.
        used = max(used, time.monotonic() - (time.time() - (modified(f"{FOLDER}/asked") or 0)))


def _is_downloading() -> bool:
    with contextlib.suppress(FileNotFoundError), open(f"{FOLDER}/busy") as busy:
        try:
            fcntl.flock(busy, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _offers() -> Dict[str, Json]:
    offers: Dict[str, Json] = json.loads(read(f"{FOLDER}/offers") or "{}")
    return offers


def _answer(plain: socket.socket, context: ssl.SSLContext) -> None:
    """Each line of a taker says how much it has of each file. It gets pieces of what follows."""
    plain.settimeout(SILENCE)
    with contextlib.ExitStack() as stack, contextlib.suppress(*FAILURES):
        stack.enter_context(plain)
        connection = stack.enter_context(context.wrap_socket(plain, server_side=True))
        lines = stack.enter_context(connection.makefile("rb"))
        for line in iter(lambda: lines.readline(LONGEST_LINE), b""):
            open(f"{FOLDER}/asked", "w").close()
            # Before the files are read, or the last bytes could come between the two.
            is_more_due = _is_downloading() or not os.path.exists(f"{FOLDER}/offers")
            offers, pieces = _offers(), {}
            for sha256, start in json.loads(line.decode()).items():
                piece = _piece(offers[sha256], start) if sha256 in offers else b""
                if piece:
                    pieces[sha256] = piece
                if sum(map(len, pieces.values())) >= PIECE or len(pieces) == MOST_PIECES:
                    break
            sizes = [[sha256, len(piece)] for sha256, piece in pieces.items()]
            connection.sendall(json.dumps({"more": is_more_due, "pieces": sizes}).encode() + b"\n")
            for sha256, _ in sizes:
                connection.sendall(pieces[str(sha256)])


def _piece(offer: Json, start: int) -> bytes:
    path = offer["path"]
    for place in (path + bundled.PARTIAL, offer.get("partial") or path, path):
        with contextlib.suppress(OSError), open(place, "rb") as file:
            file.seek(start)
            piece = file.read(max(min(PIECE, offer["size"] - start), 0))
            if piece:
                return piece
    return b""


@contextlib.contextmanager
def joined(peers: Optional[Json]) -> Iterator[None]:
    """Share what is obtained meanwhile. `peers` has the `identity`, and the `senders` to try."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if peers:
                _peers.update(peers)
                stack.callback(_peers.clear)
                fcntl.flock(stack.enter_context(open(f"{FOLDER}/busy")), fcntl.LOCK_EX)
                _offer([])
        yield


def is_joined() -> bool:
    return bool(_peers)


def _offer(files: List[Json]) -> None:
    offers = dict(_offers(), **{each["sha256"]: each for each in files if each["sha256"]})
    with contextlib.suppress(OSError), replacing(f"{FOLDER}/offers", durable=False) as file:
        file.write(json.dumps(offers).encode())


def obtain(files_of: Callable[[], List[Json]], download: Callable[[], Json]) -> Optional[Json]:
    """The result of the node's own `download`, or None if the senders have made it needless.

    Each file has its `path`, `size` and any `sha256`, and may be `partial` elsewhere meanwhile.
    """
    files = files_of() if _peers else []
    if files:
        _offer(files)
        taker = _Taker([each for each in files if each["sha256"] and not _is_here(each)], download)
        try:
            for address, port in list(_peers["senders"]):
                try:
                    taker.take_from(address, port)
                except FAILURES:
                    _peers["senders"].remove([address, port])
        except _OwnIsFaster:
            _peers["senders"] = []
        finally:
            for each in taker.lacking.values():
                with contextlib.suppress(OSError):
                    discard(each["path"] + bundled.PARTIAL)
        if not taker.lacking and taker.wanted == len(files):
            return None
    return download()


def _is_here(file: Json) -> bool:
    return os.path.isfile(file["path"]) and os.path.getsize(file["path"]) == file["size"]


class _OwnIsFaster(Exception):
    pass


class _Taker:
    def __init__(self, files: List[Json], download: Callable[[], Json]) -> None:
        self.lacking = {each["sha256"]: each for each in files}
        self.have = dict.fromkeys(self.lacking, 0)
        self.wanted, self.download = len(self.lacking), download
        self.began, self.has_tried = time.monotonic(), False

    def take_from(self, address: str, port: int) -> None:
        """All that the sender has or will have. Raises one of FAILURES."""
        if not self.lacking:
            return
        context = _context(_peers["identity"], ssl.PROTOCOL_TLS_CLIENT)
        with contextlib.ExitStack() as stack:
            plain = stack.enter_context(socket.create_connection((address, port), CONNECT))
            state = plain.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO_RTT + 4)
            if struct.unpack_from("I", state, TCP_INFO_RTT)[0] > FARTHEST:
                raise OSError("the sender is far away")
            plain.settimeout(SILENCE)
            connection = stack.enter_context(context.wrap_socket(plain))
            answers = stack.enter_context(connection.makefile("rb"))
            arrived = time.monotonic()
            while self.lacking:
                asked = {sha256: self.have[sha256] for sha256 in self.lacking}
                connection.sendall(json.dumps(asked).encode() + b"\n")
                answer = json.loads(answers.readline(LONGEST_LINE).decode())
                for sha256, length in answer["pieces"]:
                    self._store(sha256, length, answers)
                    arrived = time.monotonic()
                if not answer["pieces"]:
                    if not answer["more"]:
                        return
                    if time.monotonic() - arrived > LINGER:
                        raise OSError("the sender has stalled")
                    time.sleep(PAUSE)
                self._compare()

    def _store(self, sha256: str, length: int, sender: IO[bytes]) -> None:
        file, start = self.lacking[sha256], self.have[sha256]
        if not 0 < length <= min(PIECE, file["size"] - start):
            raise ValueError("the sender has sent a piece that does not fit")
        piece, is_last = sender.read(length), start + length == file["size"]
        if len(piece) < length:
            raise OSError("the sender has gone")
        self.have[sha256] = 0  # unless it goes well
        if not bundled.take(piece, file["path"], start, sha256 if is_last else None):
            raise ValueError("the sender's file has another checksum")
        self.have[sha256] = start + length
        downloads.METER.received += length
        if is_last:
            del self.lacking[sha256]

    def _compare(self) -> None:
        """Behind one uplink, the takers' trials slow each other, and so they stay."""
        spent, received = time.monotonic() - self.began, sum(self.have.values())
        left = sum(each["size"] - self.have[sha256] for sha256, each in self.lacking.items())
        if self.has_tried or spent < TRIAL_AFTER or left * spent <= LONG_WAIT * received:
            return
        self.has_tried, before = True, downloads.METER.received
        with downloads.METER.only_for(TRIAL):
            is_done = self.download()["status"] == 0
        if is_done or (downloads.METER.received - before) / TRIAL > 2 * received / spent:
            raise _OwnIsFaster
