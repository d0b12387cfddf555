"""How a background task stands, for any screen."""

from fastapi import APIRouter

from evobt.web.responses import json_route
from evobt.web.session import CurrentSession

router = APIRouter(prefix="/tasks")


@router.get("/{kind}")
@json_route
def latest(kind: str, session: CurrentSession) -> object:
    task = session.tasks.latest(kind)
    return task and task.describe()


@router.post("/{kind}/cancel")
@json_route
def cancel(kind: str, session: CurrentSession) -> object:
    if task := session.tasks.latest(kind):
        task.cancel()
    return None
