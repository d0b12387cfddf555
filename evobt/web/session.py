"""What the server holds: work under way, and results. The choices are each page's own."""

from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from evobt.web.results import Results
from evobt.web.search_thread import Searches
from evobt.web.tasks import Tasks


class Session:
    def __init__(self) -> None:
        self.folder = Path.cwd().resolve()
        self.results = Results(self.folder)
        self.searches = Searches()
        self.tasks = Tasks()

    def close(self) -> None:
        self.searches.close()
        self.tasks.close()


def _of_request(request: Request) -> Session:
    session: Session = request.app.state.session
    return session


CurrentSession = Annotated[Session, Depends(_of_request)]
