"""One module for each view. `frame` is what they share."""

from fastapi import Request
from nicegui import ui

from roadstate_fleet.web.fleet import Fleet
from roadstate_fleet.web.views.alerts import AlertsView
from roadstate_fleet.web.views.corridors import CorridorsView
from roadstate_fleet.web.views.device import DeviceView
from roadstate_fleet.web.views.devices import DevicesView
from roadstate_fleet.web.views.frame import View
from roadstate_fleet.web.views.hotspots import HotspotsView
from roadstate_fleet.web.views.overview import Overview
from roadstate_fleet.web.views.repairs import RepairsView
from roadstate_fleet.web.views.signals import SignalsView
from roadstate_fleet.web.views.states import StatesView
from roadstate_fleet.web.views.stretch import StretchView

VIEWS: dict[str, type[View]] = {
    "/": Overview,
    "/states": StatesView,
    "/hotspots": HotspotsView,
    "/stretch": StretchView,
    "/corridors": CorridorsView,
    "/signals": SignalsView,
    "/alerts": AlertsView,
    "/devices": DevicesView,
    "/device": DeviceView,
    "/repairs": RepairsView,
}


def add_pages(fleet: Fleet) -> None:
    """Gives each view its path."""

    def add(path: str, view: type[View]) -> None:
        @ui.page(path)
        def page(request: Request) -> None:
            view(fleet, request.auth, request.url.query).open()

    for path, view in VIEWS.items():
        add(path, view)
