import shutil
import time

import pytest

from roadstate_fleet.store.database import Database
from roadstate_fleet.web.settings import PASSWORD_VARIABLE, READ_PASSWORD_VARIABLE
from tests.support.brokers import Broker
from tests.support.commands import roadstate
from tests.support.fleets import Feed
from tests.support.pages import PASSWORD, READ_PASSWORD, Served, Site, fill


@pytest.fixture(scope="session")
def idle_broker():
    with Broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def other_site():
    with Site() as site:
        yield site


@pytest.fixture(scope="session")
def full(idle_broker, empty_file, tmp_path_factory):
    """A small fleet, served with the default settings."""
    location = shutil.copy(empty_file, tmp_path_factory.mktemp("full"))
    with Database(location) as database:
        fill(Feed(database, int(time.time())), tmp_path_factory.mktemp("town"))
        with Served(idle_broker, location, env={READ_PASSWORD_VARIABLE: READ_PASSWORD}) as served:
            served.database = database
            yield served


@pytest.fixture(scope="session")
def locked(idle_broker, other_site, empty_file, tmp_path_factory):
    """An empty fleet with tiles, a folder of logins, and passwords that its owner chose."""
    folder = tmp_path_factory.mktemp("locked")
    location = shutil.copy(empty_file, folder)
    roadstate("fleet", "enrol", "bus", "--broker", idle_broker.url, "--dir", folder, "--db", location)
    login = ("--password-file", folder / "login" / "password")
    tiles = ("--tiles", other_site.url + "/{z}/{x}/{y}.png", "--tiles-credit", "<b>Ours")
    passwords = {PASSWORD_VARIABLE: PASSWORD, READ_PASSWORD_VARIABLE: READ_PASSWORD}
    with (
        Served(None, location, *tiles, *login, env=passwords) as served,
        Database(location) as served.database,
    ):
        yield served
