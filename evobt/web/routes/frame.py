"""The routes that every screen uses: the page's choices, and the background tasks."""

from typing import Any

from fastapi import APIRouter

from evobt.web.choices import read_choices, save_choices
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession

router = APIRouter()


@router.get("/choices")
@json_route
def choices(session: CurrentSession) -> object:
    return {"folder": str(session.folder), "choices": read_choices(session.folder)}


@router.post("/choices")
@json_route
def keep_choices(changes: dict[str, Any], session: CurrentSession) -> object:
    save_choices(session.folder, changes)
    return None


@router.get("/tasks")
@json_route
def tasks(session: CurrentSession) -> object:
    return session.tasks.describe()


@router.post("/tasks/{key}/cancel")
@json_route
def cancel(key: str, session: CurrentSession) -> object:
    session.tasks.cancel(key)
    return None


@router.post("/tasks/{key}/seen")
@json_route
def seen(key: str, session: CurrentSession) -> object:
    session.tasks.mark_seen(key)
    return None
