import itertools
import json
import subprocess
import sys

from roadstate_agent.delivery.journal_file import FILE_NAME, read_all
from roadstate_demo.devices import gps
from roadstate_demo.processes import ROADSTATE, stop
from tests.support.commands import wait_until

START = 1_800_000_000


def with_constants(**values):
    """The command, with constants set to other values, such as `TICK_S=("roadstate_agent.agent", 0.1)`."""
    lines = [f"import {module} as m; m.{name} = {value!r}" for name, (module, value) in values.items()]
    return sys.executable, "-c", "; ".join([*lines, "import roadstate.cli as m; raise SystemExit(m.main())"])


BRISK = with_constants(TICK_S=("roadstate_agent.agent", 0.1))


def gps_stream(terminal):
    return f'[streams.gps]\ntask = "congestion"\nsource = "serial://{terminal.path}?baud=115200"\n'


def drive_bytes(seconds, start=START):
    return b"".join(map(gps.sentences, itertools.islice(gps.drive(start), seconds)))


class AgentProcess:
    def __init__(self, folder, toml, *, device="unit", command=ROADSTATE, env=None):
        self.config = folder / f"{device}.toml"
        self.data_dir = folder / f"{device}-data"
        self.config.write_text(f'device = "{device}"\ndata_dir = "{self.data_dir}"\n{toml}')
        self._log = folder / f"{device}.log"
        self._command, self._env = command, env
        self.start()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*self._command, "run", self.config], stderr=log, env=self._env)

    @property
    def log(self):
        return self._log.read_text()

    def await_log(self, text, count=1):
        def has_logged():
            is_running = self.process.poll() is None
            assert is_running or self.log.count(text) >= count, self.log
            return self.log.count(text) >= count

        wait_until(has_logged)
        return self

    def await_reading(self, count=1):
        """Opening a port discards what was waiting in it, so write only after this."""
        return self.await_log(": reading ", count)

    def journal(self):
        return (
            [json.loads(body) for body in read_all(self.data_dir)]
            if (self.data_dir / FILE_NAME).exists()
            else []
        )

    def stop(self):
        return stop(self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
