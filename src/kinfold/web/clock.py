"""Times on a ward's wall clock as instants, and back."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from kinfold.web.problems import Refusal

_YEARS = range(1970, 2200)


def zone_of(name: str) -> ZoneInfo:
    # ZoneInfo would open a file by this name.
    if name not in known_zones():
        raise Refusal(f"{name} is not a known time zone. Choose one such as Europe/Paris.", "zone")
    return ZoneInfo(name)


@cache
def known_zones() -> frozenset[str]:
    return frozenset(available_timezones())


def instant(text: str, zone: ZoneInfo, field: str) -> datetime:
    """In UTC, where differences are elapsed time."""
    try:
        written = datetime.fromisoformat(text)
    except ValueError:
        raise Refusal(f"{text} is not a date and time. Midnight is 00:00 of the next day.", field) from None
    if written.year not in _YEARS:
        raise Refusal(f"The year {written.year} cannot be right.", field)
    found = readings(written.replace(tzinfo=None), zone)
    if not found:
        raise Refusal(f"There was no {written:%H:%M} on that day in {zone}: the clocks went forward.", field)
    if written.tzinfo:
        if written not in found:
            raise Refusal(f"The offset in {text} is not that of {zone}. Enter the time again.", field)
        return written.astimezone(UTC)
    if len(found) > 1:
        first, second = (wall(each, zone) for each in found)
        raise Refusal(
            f"{written:%H:%M} came twice on that day in {zone}, as the clocks went back. Which was it?",
            field,
            choices={"Before the change": first, "After the change": second},
        )
    return found[0]


def readings(on_wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """When the clock showed this: never, once or twice."""
    moments = {on_wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    return sorted(each for each in moments if naive(each, zone) == on_wall)


def naive(moment: datetime, zone: ZoneInfo) -> datetime:
    return moment.astimezone(zone).replace(tzinfo=None)


def wall(moment: datetime, zone: ZoneInfo) -> str:
    """The text that `instant` reads back."""
    on_wall = naive(moment, zone)
    shown = moment.astimezone(zone) if len(readings(on_wall, zone)) > 1 else on_wall
    return shown.isoformat(timespec="seconds" if moment.second else "minutes")
