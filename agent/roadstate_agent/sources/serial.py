"""A serial port: serial:///dev/ttyACM0, or with a fixed rate serial:///dev/ttyACM0?baud=9600.

Without a rate, the usual ones are tried in turn whenever what arrives makes no sense.
`parity` is none, even or odd, and `stop_bits` 1 or 2.
"""

import asyncio
import contextlib
import errno
import itertools
import logging
import os
import termios
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote

import serial

from roadstate_agent.sources import Receiver, Source
from roadstate_agent.support.cadence import Cadence
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.noise import looks_like_text

log = logging.getLogger(__name__)

CHUNK_BYTES = 16_384
# A UART hands over a few bytes at a time, and USB a sentence. Resting lets them gather, for fewer wake-ups.
# A larger read means that the port's 4 KB buffer is filling, and there is no time to rest.
TRICKLE_BYTES = 1024
TRICKLE_REST_S = 0.04
BAUD_RATES = (9600, 115_200, 4800, 38_400, 57_600, 19_200, 230_400, 460_800)  # Commonest first.
PARITIES = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}
LISTEN_S = 1.5
EVIDENCE_BYTES = 16
MAX_SAMPLE_BYTES = 4096
UNANSWERED_POLLS = 2
# Of LISTEN_S each. A rate that has worked is not given up for a burst of interference or binary.
DOUBTS_OF_A_GOOD_RATE = 10
CALM_FACTOR = 5  # It listens this much longer while all is well, since waking up costs as much as a fix.

BY_ID = Path("/dev/serial/by-id")
HUNG_UP = "the port gave no data: it was unplugged, or gpsd or the serial console is reading it too"
ADVICE = {
    errno.ENOENT: "no such port; is it plugged in? Its name in /dev/serial/by-id survives a replug",
    errno.EACCES: "permission denied; add this user to the group dialout",
    errno.EBUSY: "in use by another program, such as gpsd or the serial console",
    errno.EWOULDBLOCK: "in use by another agent or stream",
}


class SerialPort(Source):
    """serial://PATH"""

    def __init__(self, url: SplitResult, settings: Any, folder: Path) -> None:
        super().__init__(url, settings, folder)
        if url.netloc or not url.path:
            raise UserError("a port's path follows three slashes, as in serial:///dev/ttyACM0")
        self.path = folder / unquote(url.path)
        options = self.query(baud="auto", parity="none", stop_bits="1")
        baud, parity, stop_bits = (options[key].lower() for key in ("baud", "parity", "stop_bits"))
        if parity not in PARITIES:
            raise UserError(f"parity is none, even or odd, found '{parity}'")
        if stop_bits not in ("1", "2"):
            raise UserError(f"stop_bits is 1 or 2, found '{stop_bits}'")
        self._framing: dict[str, Any] = {"parity": PARITIES[parity], "stopbits": int(stop_bits)}
        self.detects_baud = baud == "auto"
        if not (self.detects_baud or (baud.isdecimal() and len(baud) < 8 and 50 <= int(baud) <= 4_000_000)):
            raise UserError(f"baud must be a rate such as 9600, or auto, found '{baud}'")
        self.baud = BAUD_RATES[0] if self.detects_baud else int(baud)
        self._port: serial.Serial | None = None
        self._lasting_name: Path | None = None
        self._sample = bytearray()
        self._polls = 0
        self.cadence: Cadence = Cadence()

    async def run(self, receiver: Receiver) -> None:
        # A replugged ttyUSB0 may come back as ttyUSB1.
        path = self._lasting_name if self._lasting_name and self._lasting_name.exists() else self.path
        try:
            with serial.Serial(
                str(path), self.baud, timeout=0, exclusive=True, **self._framing
            ) as self._port:
                self._lasting_name = _name_by_id(path)
                receiver.opened()
                if self.detects_baud:
                    await self._deliver_and_detect(self._port, receiver)
                else:
                    await _deliver(self._port.fileno(), receiver.receive, self.cadence)
        # pyserial lets the last two through on an unplug.
        except (OSError, termios.error, ValueError) as error:
            raise OSError(f"{self.path}: {ADVICE.get(getattr(error, 'errno', 0), error)}") from error
        finally:
            self._port = None

    def send(self, request: bytes) -> None:
        if self._port and request:
            os.write(self._port.fileno(), request)
            self._polls += 1

    async def _deliver_and_detect(self, port: serial.Serial, receiver: Receiver) -> None:
        def receive(chunk: bytes) -> None:
            if len(self._sample) < MAX_SAMPLE_BYTES:
                self._sample += chunk
            receiver.receive(chunk)

        detector = asyncio.create_task(self._detect(port, receiver))
        try:
            await _deliver(port.fileno(), receive, self.cadence)
        finally:
            detector.cancel()

    async def _detect(self, port: serial.Serial, receiver: Receiver) -> None:
        """Silence is no evidence, unless the device was asked; nor is text that has yet to give anything."""
        rates = itertools.cycle(BAUD_RATES)
        understood, patience, has_changed = receiver.understood, 1, False
        while True:
            await asyncio.sleep(LISTEN_S * (CALM_FACTOR if patience == DOUBTS_OF_A_GOOD_RATE else 1))
            is_enough = len(self._sample) >= EVIDENCE_BYTES
            is_text = is_enough and looks_like_text(bytes(self._sample))
            has_answered = self._polls > 0 and len(self._sample) > 0  # So it understood the question.
            if receiver.understood > understood or is_text or has_answered:
                if has_changed:
                    log.info("%s: found %d baud", self.path, self.baud)
                understood, patience, has_changed = receiver.understood, DOUBTS_OF_A_GOOD_RATE, False
            elif is_enough or self._polls >= UNANSWERED_POLLS:
                patience -= 1
            else:
                continue
            if not patience:
                self.baud = next(rate for rate in rates if rate != self.baud)
                patience, has_changed = 1, True
                # An adapter may lack the rate, and an unplug is for the reader to report.
                with contextlib.suppress(OSError, termios.error, ValueError):
                    port.baudrate = self.baud
            self._sample.clear()
            self._polls = 0


def _name_by_id(path: Path) -> Path | None:
    return next((name for name in BY_ID.glob("*") if name.resolve() == path.resolve()), None)


async def _deliver(descriptor: int, receive: Callable[[bytes], None], cadence: Cadence) -> None:
    loop = asyncio.get_running_loop()
    failed: asyncio.Future[None] = loop.create_future()
    trickling_until, is_listening = 0.0, False

    def listen() -> None:
        nonlocal is_listening
        if not (failed.done() or is_listening):
            loop.add_reader(descriptor, read)
            is_listening = True

    def rest(seconds: float) -> None:
        nonlocal is_listening
        if is_listening:
            loop.remove_reader(descriptor)
            is_listening = False
        loop.call_later(seconds, read)

    def read() -> None:
        nonlocal trickling_until
        if failed.done():
            return
        try:
            chunk = os.read(descriptor, CHUNK_BYTES)
        except BlockingIOError:
            listen()
            return
        except OSError:
            chunk = b""
        if not chunk:  # A port that is merely empty reads as nothing too, but is not announced as readable.
            if is_listening:
                failed.set_exception(OSError(HUNG_UP))
            listen()
            return
        receive(chunk)
        now = loop.time()
        is_trickle = now < trickling_until and len(chunk) < TRICKLE_BYTES
        trickling_until = now + TRICKLE_REST_S
        if rest_s := cadence.rest_s(now, len(chunk)):
            rest(rest_s)
        elif is_trickle:
            trickling_until += TRICKLE_REST_S / 4  # What is waiting when the rest ends is more of it.
            rest(TRICKLE_REST_S)
        else:
            listen()

    listen()
    try:
        await failed
    finally:
        loop.remove_reader(descriptor)


SOURCE = SerialPort
