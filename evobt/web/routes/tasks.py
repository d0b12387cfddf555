"""How a background task stands, for any screen."""

from fastapi import APIRouter

from evobt.web.responses import answering
from evobt.web.session import CurrentSession

router = APIRouter(prefix="/tasks")


@router.get("/{kind}")
@answering
def latest(kind: str, session: CurrentSession) -> object:
    task = session.tasks.latest(kind)
    return task and task.describe()


@router.post("/{kind}/cancel")
@answering
def cancel(kind: str, session: CurrentSession) -> object:
    if task := session.tasks.latest(kind):
        task.cancel()
    return None
