"""The routes of the Data screen."""

from fastapi import APIRouter

from evobt.web.answers import answering
from evobt.web.draft import DataChoice, Draft
from evobt.web.workspace import Space

router = APIRouter(prefix="/data")


@router.get("/draft")
@answering
def draft(space: Space) -> object:
    return space.part(Draft).describe()


@router.post("/choose")
@answering
def choose(choice: DataChoice, space: Space) -> object:
    space.part(Draft).data = choice
    return space.part(Draft).describe()
