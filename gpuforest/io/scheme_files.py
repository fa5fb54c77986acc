"""Point schemes written as YAML."""

from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import BUILT_IN, Indices, Scheme
from gpuforest.io.datasets.labels import MAX_POINTS
from gpuforest.io.text import read_text

_KEYS = ("name", "points", "mirror", "regions", "unit", "unit_name", "hierarchy")


def read_scheme(name_or_path: str | PathLike[str]) -> Scheme:
    """A built-in scheme by its name, or the scheme in a YAML file."""
    if known := BUILT_IN.get(str(name_or_path)):
        return known
    path = Path(name_or_path)
    if not path.is_file():
        raise InputError(f"{path} is neither a scheme file nor one of {', '.join(BUILT_IN)}")
    text = read_text(path)
    try:
        # This loader builds only text, lists and maps, so that points called `no` or `01` keep their names.
        return _build(yaml.load(text.expandtabs(2), yaml.BaseLoader), path.stem)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _build(fields: Any, default_name: str) -> Scheme:
    if not isinstance(fields, dict) or "points" not in fields:
        raise InputError("a scheme needs `points`: a list of names, or their number")
    if unknown := fields.keys() - _KEYS:
        raise InputError(f"unknown key {min(unknown)!r}; the keys are {', '.join(_KEYS)}")
    name = _checked(fields.get("name", default_name), str, "name")
    names = _names(fields["points"], name)
    places = {point: place for place, point in enumerate(names)}
    # Where points are named by numbers, a number cannot also mean a place.
    if not any(point.isdecimal() for point in names):
        places |= {str(place): place for place in range(len(names))}

    def points(entry: Any, what: str) -> Indices:
        listed = [entry] if isinstance(entry, str) else _checked(entry, list, what)
        for point in listed:
            if _checked(point, str, f"each point in {what}") not in places:
                raise InputError(f"{what} has {point!r}, which is not one of the points")
        return tuple(places[point] for point in listed)

    def groups(entry: Any, what: str) -> tuple[Indices, ...]:
        return tuple(points(group, what) for group in _checked(entry, list, what))

    unit = groups(fields["unit"], "unit") if "unit" in fields else None
    if unit is not None and (len(unit) != 2 or set(unit[0]) == set(unit[1])):
        raise InputError("unit must be two different points, or two lists of points")
    regions = _checked(fields.get("regions", {}), dict, "regions")
    hierarchy = _checked(fields.get("hierarchy", []), list, "hierarchy")
    if sum(len(_checked(group, list, "hierarchy")) for group in hierarchy) > len(names):
        raise InputError("hierarchy has more parts than there are points")
    unit_name = "face size" if unit is None else "distance from {} to {}".format(*_sides(unit, names))
    return Scheme(
        name=name,
        names=names,
        mirror=_mirror_table(groups(fields["mirror"], "mirror"), names) if "mirror" in fields else None,
        regions={region: points(entry, f"region {region!r}") for region, entry in regions.items()},
        unit=None if unit is None else (unit[0], unit[1]),
        unit_name=_checked(fields.get("unit_name") or unit_name, str, "unit_name"),
        hierarchy=tuple(groups(group, "hierarchy") for group in hierarchy) or None,
    )


def _checked(value: Any, kind: Any, what: str) -> Any:
    if not isinstance(value, kind):
        expected = {str: "a name", list: "a list", dict: "a map from names to points"}[kind]
        raise InputError(f"{what} must be {expected}")
    if kind is not str and len(value) > MAX_POINTS:
        raise InputError(f"{what} has {len(value)} entries; the limit is {MAX_POINTS}")
    return value


def _names(points: Any, scheme_name: str) -> tuple[str, ...]:
    if isinstance(points, str) and points.isdecimal():
        if float(points) > MAX_POINTS:
            raise InputError(f"it has {points} points; the limit is {MAX_POINTS}")
        return tuple(f"{scheme_name}_{place}" for place in range(int(points)))
    return tuple(_checked(name, str, "each of the points") for name in _checked(points, list, "points"))


def _sides(unit: tuple[Indices, ...], names: tuple[str, ...]) -> list[str]:
    return ["+".join(names[place] for place in side) for side in unit]


def _mirror_table(entries: tuple[Indices, ...], names: tuple[str, ...]) -> Indices | None:
    """From pairs, or from a full table with one entry for each point."""
    if not entries:
        return None
    if len(entries) == len(names) and all(len(entry) == 1 for entry in entries):
        return tuple(entry[0] for entry in entries)
    partners: dict[int, int] = {}
    for entry in entries:
        if len(entry) != 2:
            raise InputError(f"mirror must be a list of pairs, or a table of {len(names)} points")
        for point, partner in (entry, entry[::-1]):
            if partners.setdefault(point, partner) != partner:
                raise InputError(f"mirror gives {names[point]!r} two partners")
    return tuple(partners.get(place, place) for place in range(len(names)))
