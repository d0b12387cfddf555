"""What the app holds for its one user."""

from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from evobt.web.draft import Draft
from evobt.web.results import Results
from evobt.web.search_thread import Searches
from evobt.web.tasks import Tasks


class Session:
    def __init__(self) -> None:
        self.folder = Path.cwd().resolve()
        self.draft = Draft(self.folder)
        self.results = Results(self.folder)
        self.searches = Searches()
        self.tasks = Tasks()

    def close(self) -> None:
        self.tasks.close()
        self.searches.close()


def _of_request(request: Request) -> Session:
    session: Session = request.app.state.session
    return session


CurrentSession = Annotated[Session, Depends(_of_request)]
