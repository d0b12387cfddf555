"""The routes of the Settings screen."""

import threading
from dataclasses import fields
from typing import Any

from fastapi import APIRouter

from backtest.costs import Costs
from backtest.hardware.devices import DEVICES, ENGINES, find_hardware
from evobt.api.devices import describe_machine, describe_plan
from evobt.config.aliases import LEGACY_KEYS, translate
from evobt.config.envfile import Entry, check_value, read_env_file, save_values
from evobt.config.settings import ENV_FILE, KEYS, read_environment, read_settings
from evobt.web.forms import machine_settings
from evobt.web.paths import check_objective
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession
from evobt.web.wording import in_page_words
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.objectives.constraints import OBJECTIVES
from optimizer.options import Acceleration, SearchOptions

router = APIRouter(prefix="/settings")

_SECRET = "POLYGON_API_KEY"
_DEFAULTS = {
    field.name: field.default
    for group in (Acceleration, Costs, SearchOptions)
    for field in fields(group)
}
# No folder and no address: the page must not be able to say where files, code or the key go.
_EDITABLE = [key for key, name in KEYS.items() if name in _DEFAULTS and name != "cluster"]
_EDITABLE += ["GA_SEED", _SECRET]
_CHOICES = {
    "EVOBT_ENGINE": ENGINES,
    "EVOBT_DEVICE": DEVICES,
    "EVOBT_FALLBACK": ("true", "false"),
    "GA_OBJECTIVE": tuple(OBJECTIVES),
}
_saving = threading.Lock()


@router.get("")
@json_route
def current() -> object:
    return _describe()


@router.post("")
@json_route
def save(changes: dict[str, str], session: CurrentSession) -> object:
    """`changes` go by key. An empty value goes back to the default."""
    if not changes.keys() <= set(_EDITABLE):
        raise InputError(f"The app cannot change that setting. Edit {ENV_FILE} instead.")
    values = {key: value.strip() for key, value in sorted(changes.items())}
    for key, value in values.items():
        check_value(key, value)
    check_objective(session.folder, values.get("GA_OBJECTIVE", ""))
    with _saving:
        # A fault in another setting must not keep this one from being put right.
        stored = {KEYS[key]: Entry(value, key) if value else None for key, value in values.items()}
        read_settings({}, stored=stored, only=())
        save_values(ENV_FILE, values)
    for key, origin in _overrides().items():
        if key in values:
            notify(f"{key} is saved, but has no effect here: {origin} outranks {ENV_FILE}.")
    return _describe()


@router.get("/hardware")
@json_route
def hardware() -> object:
    """What the machine has, and what a search would use of it."""
    found = find_hardware()
    try:
        acceleration = machine_settings().acceleration
        plan, stopped = describe_plan(found, acceleration)
    except InputError as error:
        return describe_machine(found) | {"problem": in_page_words(str(error))}
    return describe_machine(found) | {
        "plan": plan,
        "stopped": stopped,
        "cluster": acceleration.cluster,
    }


def _describe() -> dict[str, Any]:
    """From the file's own text, so that a faulty value can be seen and put right."""
    saved: dict[str, Entry] = {}
    implied: dict[str, Entry] = {}
    overrides: dict[str, str] = {}
    problem = None
    try:
        saved = read_env_file(ENV_FILE, (*KEYS, *LEGACY_KEYS))
        implied = translate(saved, settled={KEYS[key]: True for key in saved if key in KEYS})
        overrides = _overrides()
        read_settings({})
    except InputError as error:
        problem = in_page_words(str(error))
    described = {}
    for key in _EDITABLE:
        old = implied.get(KEYS[key])
        described[key] = {
            "value": saved[key].value if key in saved and key != _SECRET else "",
            "saved": key in saved,
            "default": old.value if old else _DEFAULTS.get(KEYS[key]),
            "choices": _CHOICES.get(key),
            "outranked": overrides.get(key),
        }
    return {"file": str(ENV_FILE.absolute()), "settings": described, "problem": problem}


def _overrides() -> dict[str, str]:
    """For each key that the environment settles, the variable that does so."""
    found = read_environment()
    entries = {KEYS[key]: Entry(found[key].value, key) for key in found if key in KEYS}
    entries |= translate(found, settled=entries)
    return {
        key: f"{key} in the environment" if key in found else entries[KEYS[key]].origin
        for key in _EDITABLE
        if KEYS[key] in entries
    }
