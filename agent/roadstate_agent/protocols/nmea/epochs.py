"""Joins the sentences of one moment, an epoch, into one fix.

A fix is given as soon as the best speed that this receiver sends has come: RMC's, else VTG's, else one
worked out from positions. What it sends is learnt from the last few seconds. An epoch that still lacks a
speed when the next begins makes do with what it has.
"""

import math
from collections import Counter

from roadstate_agent.contract.units import DAY_S
from roadstate_agent.estimators.congestion.fix import NO_TIME
from roadstate_agent.estimators.congestion.track import Reading, can_reach
from roadstate_agent.protocols.nmea import fields as read
from roadstate_agent.protocols.nmea.calendar import Calendar
from roadstate_agent.protocols.nmea.fields import Sentence
from roadstate_agent.support.clock import Clock

SAME_EPOCH_S = 0.0095  # Sentences round the same moment to different numbers of digits.
MEMORY_S = 3
DATE_PATIENCE_S = 15
MAX_UNDATED = 500


class Epochs:
    """Takes sentences, and gathers their readings for `collect`."""

    def __init__(self, counts: Counter[str], clock: Clock | None) -> None:
        self.finished: bytes | None = None  # The time of day, as written, of the last epoch that gave a fix.
        self._counts = counts
        self._is_live = clock is not None
        self.calendar = Calendar(clock)
        self._readings: list[Reading] = []
        self._undated: list[Reading] = []
        self._given: Reading | None = None

        self._text = b""
        self._seconds = -math.inf
        self._is_open = False
        self._position: Sentence | None = None
        self._made_up_at = -math.inf  # When GGA last said so; an old RMC has no mode to say it with.
        self._time: float | None = None
        self._vtg: tuple[bytes, bytes] | None = None
        # VTG has no time. It belongs to the epoch after it if the input began with it, else the one before.
        self._vtg_leads: bool | None = None
        self._next_vtg: tuple[bytes, bytes] | None = None
        # Seconds of epochs that have ended since each last came. At first both are hoped for.
        self._without_rmc_s = self._without_vtg_s = 0.0

    def collect(self) -> list[Reading]:
        """What has been gathered since the last call."""
        readings, self._readings = self._readings, []
        return readings

    def finish(self) -> None:
        """The input has ended."""
        self._close()
        self._release_undated()
        self._vtg_leads = self._next_vtg = None

    def take_course(self, body: bytes, checksum: bytes) -> None:
        """VTG is kept unread, since RMC usually makes it needless."""
        if self._vtg_leads is False:
            self._vtg = body, checksum
            if self._is_open and self._position is not None and self._without_rmc_s >= MEMORY_S:
                self._close()
        else:
            self._vtg_leads, self._next_vtg = True, (body, checksum)

    def take(self, kind: bytes, text: bytes, sentence: Sentence) -> None:
        """Any intact sentence but VTG, and its time of day as written."""
        if kind == b"ZDA":
            self._take_date(text, sentence)
            return
        if self._vtg_leads is None:
            self._vtg_leads = False
        if not text:
            if self._is_live and not (read.has_fix(kind, sentence) and sentence.lat):
                self._readings.append((NO_TIME, None, None, None, None))
            return
        if text != self._text:
            self._begin(text, read.seconds_of_day(text))
        if kind == b"GGA" and sentence.gps_qual in read.MADE_UP_QUALITIES:
            self._made_up_at = self._seconds
        if not self._is_open:
            if kind == b"RMC":
                self._take_late_rmc(sentence)
            return
        if kind == b"RMC":
            self._take_rmc(sentence)
        elif self._position is None and read.has_fix(kind, sentence) and sentence.lat:
            self._position = sentence
        if self._is_open and self._without_rmc_s >= MEMORY_S:  # noqa: SIM102
            if self._vtg or self._without_vtg_s >= MEMORY_S or self._position is None:
                self._close()

    def _begin(self, text: bytes, seconds: float) -> None:
        step_s = abs(seconds - self._seconds)
        if step_s >= SAME_EPOCH_S:
            if self._is_open:
                self._close()
                self._without_rmc_s += step_s
            self._without_vtg_s = 0 if self._vtg else self._without_vtg_s + min(step_s, 1)
            self._is_open, self._position, self._time = True, None, None
            self._vtg, self._next_vtg = self._next_vtg, None
        self._text, self._seconds = text, seconds

    def _take_date(self, text: bytes, sentence: Sentence) -> None:
        if text and sentence.year is not None:
            self.calendar.dated(read.midnight_of_zda(sentence), read.seconds_of_day(text))
            self._release_undated()

    def _take_rmc_date(self, sentence: Sentence) -> None:
        if midnight := read.midnight_of_rmc(sentence):
            self._time = self.calendar.dated(midnight, self._seconds)
            if self._undated:
                self._release_undated()

    def _take_rmc(self, sentence: Sentence) -> None:
        self._take_rmc_date(sentence)
        if not (place := read.has_fix(b"RMC", sentence) and read.position(sentence)):
            self._position = None
            self._close()
        elif not (motion := read.motion_of_rmc(sentence)):
            self._position = sentence
        else:
            time = self._time or self.calendar.undated(self._seconds)
            self._without_rmc_s = 0
            self._give((time, motion[0], place[0], place[1], motion[1]))

    def _take_late_rmc(self, sentence: Sentence) -> None:
        """Its epoch has made do without it. Or it is a second one, perhaps from another receiver."""
        place = read.has_fix(b"RMC", sentence) and read.position(sentence)
        if self._without_rmc_s >= MEMORY_S:
            self._take_rmc_date(sentence)
            if not place or read.motion_of_rmc(sentence):
                self._without_rmc_s = 0
        elif place and self._given and (lat := self._given[2]) and (lon := self._given[3]):  # noqa: SIM102
            if not can_reach((0, lat, lon, None), (1, *place, None)):
                self._counts["other_receiver"] += 1

    def _close(self) -> None:
        """Makes the open epoch's reading without RMC's speed."""
        if not self._is_open:
            return
        time = self._time or self.calendar.undated(self._seconds)
        reading: Reading = time, None, None, None, None
        try:
            if self._position is not None and (place := read.position(self._position)):
                kmh, heading = self._read_vtg() or (None, None)
                reading = time, kmh, *place, heading
        except (ValueError, IndexError):
            self._counts["bad_sentences"] += 1
        self._give(reading)

    def _read_vtg(self) -> tuple[float, float | None] | None:
        if self._vtg and read.is_intact(*self._vtg):
            return read.motion_of_vtg(read.decode(b"VTG", self._vtg[0]))
        if self._vtg:
            self._counts["bad_checksums"] += 1
        return None

    def _give(self, reading: Reading) -> None:
        if 0 <= self._seconds - self._made_up_at < MEMORY_S / 2:
            reading = reading[0], None, None, None, None
        self._is_open, self.finished, self._given = False, self._text, reading
        if self.calendar.is_sure:
            self._readings.append(reading)
            return
        self._undated.append(reading)
        if abs(reading[0] - self._undated[0][0]) >= DATE_PATIENCE_S or len(self._undated) >= MAX_UNDATED:
            self.calendar.is_sure = True
            self._release_undated()

    def _release_undated(self) -> None:
        """Readings that came before their date wait a little for it."""
        self._readings += ((self.calendar.nearest(one[0] % DAY_S), *one[1:]) for one in self._undated)
        self._undated.clear()
