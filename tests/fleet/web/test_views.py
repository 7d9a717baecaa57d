import json
import re
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from roadstate_agent.contract.records import to_json
from roadstate_agent.contract.topics import leaf_for, topic
from roadstate_agent.estimators.congestion.fix import Fix
from roadstate_demo.devices.gps import sentences
from roadstate_fleet.collector.batch_writer import write_batch
from roadstate_fleet.collector.messages import Message, Sorted
from roadstate_fleet.enrolment.mosquitto import Logins
from roadstate_fleet.enrolment.register import retire
from roadstate_fleet.store.schema import devices
from tests.support.agents import gps_stream
from tests.support.commands import need_program, wait_until
from tests.support.fleets import Feed, drive, record, station_record
from tests.support.pages import MARKUP, READ_PASSWORD, chromium, click_map, click_mark, nginx, rows, watched

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    with chromium(need_program("chromium")) as browser:
        yield browser


@pytest.fixture(scope="module")
def context(browser, full):
    context = browser.new_context()
    context.request.get(full.link)
    return context


@pytest.fixture
def page(context, full):
    with watched(context) as page:
        yield page
    assert "Traceback" not in full.log


@pytest.fixture
def stranger(browser, cleanup):
    """A tab of a browser that has not logged in."""

    def make(**options):
        return cleanup.enter_context(watched(cleanup.enter_context(browser.new_context(**options))))

    return make


@pytest.fixture
def crowd(full):
    """Sixty congested stations with the default name and no position, for one test."""
    now, names = int(time.time()), [f"unit-{time.time_ns()}-{at:02}" for at in range(60)]
    records = [station_record(1, device=name, site="station", state="congested", time=now) for name in names]
    messages = [
        Message(topic(one["device"], leaf_for(one)), to_json(one).encode(), False, now) for one in records
    ]
    write_batch(full.database, Sorted(messages))
    yield names
    hide(full.database, names)


def hide(database, names):
    with database.write() as connection:
        connection.execute(devices.update().where(devices.c.name.in_(names)).values(retired=time.time()))


def log_in(page, url, password):
    page.goto(url)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def test_the_map_has_streets_and_leads_to_a_route_whose_jam_and_timeline_mark_each_other(page, full):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(full.url)
    expect(page.locator(".map[data-streets]")).to_contain_text("OpenStreetMap")
    expect(rows(page, "Congested now")).to_have_text([re.compile("m50, north.*25 km/h.*congested")])
    expect(rows(page, "Active alerts").filter(has_text="m50").filter(has_text="lane 2")).to_be_visible()
    page.get_by_role("button", name="Show all").click()
    expect(click_mark(page, "bus-old")).to_contain_text(re.compile("40 km/h.*was heavy.*3 d ago"))
    click_mark(page, "bus-1").get_by_role("link", name="bus-1").click()
    expect(page.locator(".button[aria-current=true]")).to_have_text("Day")
    page.goto(f"{full.url}/device?name=bus-1&hours=1")  # The day may have only just begun.

    expect(rows(page, "Hold-ups").first).to_contain_text(re.compile("High Street.*jam · 7 km/h"))
    expect(rows(page, "Trips")).to_have_count(1)
    red = "(map) => map.lines.filter((l) => l.code === 3).map(({ points: [[x, y]] }) => ({ x, y })).at(-3)"
    picked = click_map(page, red)
    expect(picked).to_contain_text(re.compile(r"High Street.*\d\d:\d\d:\d\d.*jam"))
    expect(page.locator(".plot .cursor")).to_have_count(1)
    timeline = page.get_by_role("application", name="Timeline")
    for key in ("End", "Enter"):
        timeline.press(key)
    expect(picked).to_contain_text("light44 km/h")
    box, start = timeline.bounding_box(), page.get_by_label("From").input_value()
    page.mouse.move(box["x"] + 300, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 700, box["y"] + 100)
    page.mouse.up()
    expect(page).to_have_url(re.compile("since=.*until="))
    expect(page.get_by_label("From")).not_to_have_value(start)
    page.go_back()
    expect(page.get_by_label("From")).to_have_value(start)
    assert [url for url in asked if not url.startswith((full.url, "data:"))] == []


def test_a_count_opens_its_whole_list_and_back_or_a_shrinking_list_keeps_the_place(page, full, crowd):
    page.goto(full.url)
    page.get_by_role("button", name="Zoom in").click()
    expect(page).to_have_url(re.compile(r"#[\d.]+/"))
    zoom = "getElement(document.querySelector('.map')).map?.getZoom()"
    before = page.evaluate(zoom)
    page.get_by_role("link", name=re.compile("Congested now 61")).click()
    page.get_by_role("link", name="Next").click()
    expect(rows(page, "Vehicles and sites").last).to_contain_text(
        re.compile(f"{crowd[-1]}, station.*no position")
    )
    page.go_back()
    page.go_back()
    page.wait_for_selector(".map[data-marks]")
    assert page.evaluate(zoom) == pytest.approx(before, abs=0.01)

    page.goto(f"{full.url}/devices?search=congested+unit&page=2")
    rows(page, "Devices").get_by_role("link", name=crowd[-1]).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(crowd[-1])
    page.go_back()
    expect(rows(page, "Devices")).to_have_count(10)
    hide(full.database, crowd[5:])
    expect(rows(page, "Devices")).to_have_count(5)


def test_on_a_phone_nothing_is_hidden_or_hard_to_tap_and_dark_mode_follows_the_system(stranger, full):
    page = stranger(**PHONE, color_scheme="dark")
    page.goto(full.link)
    picked = click_mark(page, "bus-1")
    expect(picked.get_by_role("link", name=re.compile("bus-[1-5]"))).to_have_count(5)
    ground = page.locator(".ground").bounding_box()
    assert picked.bounding_box()["y"] >= ground["y"] + ground["height"] - 1
    background = page.locator("body")
    expect(background).to_have_css("background-color", "rgb(13, 18, 25)")
    page.get_by_role("button", name="Light or dark").tap()
    page.get_by_role("link", name="Devices", exact=True).tap()
    expect(background).to_have_css("background-color", "rgb(238, 241, 245)")
    page.get_by_label("Search").fill("BUS light")
    names = rows(page, "Devices").get_by_role("link")
    expect(names).to_have_count(5)
    page.get_by_role("link", name="Backlog").tap()
    expect(names.first).to_have_text("bus-2")
    heights = page.locator("th a, .controls :is(.field, .check), nav a").evaluate_all(
        "(nodes) => nodes.map((node) => node.offsetHeight)"
    )
    assert min(heights) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_real_agent_is_live_in_the_popup_and_its_hidden_position_is_marked_as_old(
    page, full, idle_broker, terminal, start_agent
):
    zone = "privacy_zones = [{ lat = 53.28, lon = -6.3, radius_m = 300 }]"
    agent = start_agent(f'[mqtt]\nurl = "{idle_broker.url}"\n{gps_stream(terminal)}{zone}', device="real")
    start = int(time.time()) - 200
    fixes = [sentences(Fix(start + at, 40, 53.2625 + at / 10_000, -6.3, 0)) for at in range(180)]
    agent.await_reading()
    terminal.write(b"".join(fixes[:60]))
    page.goto(full.url)
    has_it = "(node) => getElement(node).layers.marks.some((mark) => mark.unit === 'real')"
    wait_until(lambda: page.locator(".map[data-marks]").evaluate(has_it))
    page.get_by_role("button", name="Show all").click()
    picked = click_mark(page, "real")
    expect(picked).to_contain_text("40 km/h")
    terminal.write(b"".join(fixes[60:]))
    expect(picked).to_contain_text("position is old")
    age = picked.locator("td.numeric small")
    expect(age).not_to_have_text(age.text_content())
    agent.stop()
    retire(full.database, "real")


def test_a_dead_receiver_is_listed_with_its_start_and_end(page, full):
    feed = Feed(full.database, int(time.time()))
    dead = {"state": "unknown", "reason": "no_data", "lat": None, "lon": None, "speed_kmh": None}
    fields = [{}, *[dead] * 10, {}]
    for seq, more in enumerate(fields, 1):
        feed.now = int(time.time()) - 60 * (len(fields) - seq)
        feed.live(record(seq, device="mute", time=feed.now, valid_for_s=90, **more))
    page.goto(f"{full.url}/device?name=mute")
    expect(rows(page, "Alerts")).to_have_text([re.compile(r"receiver.*(\d\d:\d\d:\d\d.*){2}10 min")])
    retire(full.database, "mute")


def test_a_bus_that_has_been_parked_since_opens_on_the_day_that_it_drove(page, full):
    feed = Feed(full.database, int(time.time()))
    noon = (feed.now // 86_400 - 2) * 86_400 + 7200  # In Adelaide.
    feed.history(drive([(9, 40, "light")], start=noon, device="resting", lat=53.2))
    feed.live(record(10, device="resting", time=feed.now, state="parked"))
    page.goto(f"{full.url}/device?name=resting")
    expect(rows(page, "Trips")).to_have_text([re.compile("0.9 km")])
    retire(full.database, "resting")


def test_a_station_and_a_junction_have_their_plots_and_are_live(page, full):
    page.goto(f"{full.url}/device?name=m50&hours=48")
    expect(page.locator(".figure").first).to_contain_text("congested")
    expect(page.get_by_text(re.compile("loops: lane 2: locked on, since"))).to_be_visible()
    scatter = page.get_by_role("application", name="Plot")
    expect(scatter.locator("svg")).to_be_visible()
    scatter.press("End")
    expect(scatter.locator("output")).to_contain_text("25 km/h · 3,000 veh/h")
    rows(page, "Streams and sites").get_by_role("link", name="south").click()
    expect(page.locator(".figure").first).to_contain_text("south · 101 km/h")
    now = int(time.time())
    Feed(full.database, now).live(station_record(7, time=now, site="south", speed_kmh=99, valid_for_s=3600))
    expect(page.locator(".figure").first).to_contain_text("south · 99 km/h")
    page.goto(f"{full.url}/device?name=junction&hours=48")
    expect(page.get_by_role("application", name="Plot")).to_contain_text("forecast")
    page.get_by_role("link", name="Earlier").click()
    expect(page.get_by_text("No records in this period.")).to_be_visible()


def test_hotspots_obey_or_refuse_their_address_in_the_download_too(page, full):
    page.goto(f"{full.url}/hotspots?min_passes=5&hours=0-24")
    expect(rows(page, "Hotspots").first).to_contain_text(re.compile("High Street eastbound.*Mill Lane"))
    expect(click_map(page, "(map) => map.groups[0]")).to_contain_text("1. High Street eastbound")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "hotspots_min-passes-5_hours-0-24_Australia-Adelaide.csv"
    for typed, said in (("7", "No stretch has enough passes"), ("many", "min_passes: 'many' is not")):
        page.get_by_label("Least passes").fill(typed)
        page.keyboard.press("Enter")
        expect(page.get_by_text(said)).to_be_visible()
    expect(page.get_by_role("link", name="CSV")).to_have_count(0)
    page.get_by_role("link", name="Start again").click()
    rows(page, "Hotspots").first.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("High Street eastbound, from")
    expect(page.locator(".figure").first).to_contain_text("in 6 passes")


def test_by_keyboard_an_alert_is_acknowledged_and_a_device_renamed_and_retired(page, full, crowd):
    def answer(button, text=""):
        button.press("Enter")
        expect(page.get_by_role("dialog")).to_be_visible()
        page.keyboard.type(text) if text else page.keyboard.press("Tab")
        page.keyboard.press("Enter")

    page.goto(f"{full.url}/alerts?device=m50&kind=fault")
    answer(page.get_by_role("button", name="Acknowledge"), MARKUP)
    expect(rows(page, "Alerts")).to_contain_text(MARKUP)
    page.goto(f"{full.url}/device?name={crowd[0]}")
    answer(page.get_by_role("button", name="Rename"), "Ring road north")
    expect(page).to_have_title("Ring road north · roadstate")
    answer(page.get_by_role("button", name="Retire"))
    expect(page.get_by_role("button", name="Reinstate")).to_be_visible()
    expect(page.get_by_role("status").first).to_contain_text(f"roadstate fleet retire {crowd[0]}")
    assert full.ask(f"/api/devices/{crowd[0]}").json["retired"]


def test_the_read_only_password_has_no_buttons_and_its_socket_changes_nothing(stranger, full):
    page = stranger()
    log_in(page, f"{full.url}/device?name=bus-3", READ_PASSWORD)
    expect(page.locator(".clock")).to_contain_text("Read-only")
    expect(page.get_by_role("button", name=re.compile("Rename|Retire"))).to_have_count(0)
    page.locator(".bar .controls").evaluate("(node) => getElement(node).$emit('act', 'retire')")
    page.locator("dialog").evaluate("(node) => getElement(node).$emit('answer', '')")
    page.get_by_role("link", name="Earlier").click()  # Events keep their order, so those have been heard.
    expect(page.get_by_text("No records in this period.")).to_be_visible()
    assert full.ask("/api/devices/bus-3").json["retired"] is None


def test_device_text_stays_text_in_every_view(page, full):
    def is_harmless():
        return page.locator("img[src=x]").count() == 0 and "roadstate" in page.title()

    page.goto(f"{full.url}/alerts")
    expect(rows(page, "Alerts").filter(has_text=f"{MARKUP}, {MARKUP}")).to_contain_text("active")
    assert is_harmless()
    page.goto(full.url)
    picked = click_map(page, f"(map) => map.groups.find((one) => one.marks[0].unit === {json.dumps(MARKUP)})")
    expect(picked).to_contain_text(f"{MARKUP}, {MARKUP}")
    assert is_harmless()
    picked.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.get_by_role("application", name="Timeline").press("End")
    expect(page.locator("output").first).to_contain_text("<img")
    assert is_harmless()
    name = "</title></script><img src=x>\0"
    page.goto(f"{full.url}/device?{urlencode({'name': name})}")
    expect(page.get_by_text("no device of this name")).to_be_visible()
    assert is_harmless()


def test_another_website_reads_nothing_through_the_browser(page, full, other_site):
    page.goto(other_site.url)
    outcomes = page.evaluate(
        """async (url) => {
            const io = url + "/_nicegui_ws/socket.io/?EIO=4&transport=";
            const opened = await new Promise((say) => {
                const socket = new WebSocket(io.replace("http", "ws") + "websocket");
                Object.assign(socket, { onopen: () => say(true), onerror: () => say(false) });
            });
            const frame = Object.assign(document.createElement("iframe"), { src: url });
            await new Promise((done) => (document.body.appendChild(frame).onload = done));
            const read = (to) => fetch(to, { credentials: "include" }).then(() => true, () => false);
            return [opened, await read(url + "/api/states"), await read(io + "polling")];
        }""",
        full.url,
    )
    assert outcomes == [False] * 3
    assert page.frames[1].locator(".view").count() == 0


def test_behind_nginx_the_page_is_live_and_log_out_ends_every_tab(stranger, full, tmp_path, cleanup):
    url = cleanup.enter_context(nginx(need_program("nginx"), tmp_path, full.url))
    page, sockets = stranger(ignore_https_errors=True), []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda _: sockets.append(socket.url)))
    log_in(page, f"{url}/devices", full.password)
    page.get_by_label("Search").fill("m50")
    expect(rows(page, "Devices")).to_have_count(1)
    assert sockets[0].startswith(url.replace("https", "wss"))
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
    other = page.context.new_page()
    other.goto(f"{url}/alerts")
    other.get_by_role("button", name="Log out").click()
    for tab in (other, page):
        expect(tab.get_by_label("Password")).to_be_visible()


def test_an_empty_fleet_says_how_to_fill_it_then_shows_tiles_and_takes_a_retired_devices_login(
    stranger, locked, other_site
):
    page = stranger()
    log_in(page, locked.url, "wrong")
    expect(page.get_by_text("not the password")).to_be_visible()
    log_in(page, locked.url, locked.password)
    for command in ("fleet enrol", "fleet import"):
        expect(page.get_by_text(command)).to_be_visible()
    Feed(locked.database, int(time.time())).live(record(1, time=int(time.time())))
    expect(page.locator(".leaflet-control-attribution")).to_have_text("<b>Ours")
    wait_until(lambda: any(path.endswith(".png") for path in other_site.paths))
    empty = {
        "Hotspots": "No stretch has",
        "Corridors": "--sites",
        "Signals": "No junction",
        "Repairs": "No station",
    }
    for tab, words in empty.items():
        page.get_by_role("navigation").get_by_role("link", name=tab).click()
        expect(page.get_by_text(words)).to_be_visible()
    logins = Logins(Path(locked.database.name).with_name("broker"))
    assert "bus" in logins
    page.goto(f"{locked.url}/device?name=bus")
    page.get_by_role("button", name="Retire").click()
    page.get_by_role("dialog").get_by_role("button", name="Retire").click()
    expect(page.get_by_text("bus can no longer log in")).to_be_visible()
    assert "bus" not in logins
    assert "Traceback" not in locked.log
