"""How a background task stands, for any screen."""

from fastapi import APIRouter

from evobt.web.responses import answering
from evobt.web.session import Space

router = APIRouter(prefix="/tasks")


@router.get("/{kind}")
@answering
def latest(kind: str, space: Space) -> object:
    task = space.tasks.latest(kind)
    return task and task.describe()


@router.post("/{kind}/cancel")
@answering
def cancel(kind: str, space: Space) -> object:
    if task := space.tasks.latest(kind):
        task.cancel()
    return None
