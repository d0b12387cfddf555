"""A run's verdict on the Result screen, and the task that makes one."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from evobt.api.validate import validate_solution
from evobt.views.format import format_step
from evobt.web.forms import machine_settings
from evobt.web.paths import checked_run, open_own, stored_run
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession, Session
from evobt.web.tasks import Task
from evobt.web.wording import in_page_words
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.plots import (
    expectation_chart,
    permutation_chart,
    sensitivity_chart,
    walk_forward_chart,
)
from optimizer.storage.verdicts import describe_verdict, inherited_verdict, verdict_folder
from optimizer.validation.storage import read_validation
from optimizer.validation.summary import LEGEND, sections_of
from optimizer.validation.validate import Validation, ValidationOptions, ValidationProgress

router = APIRouter()


class ValidationForm(BaseModel):
    run: str
    member: int | None = None
    permutations: int | None = None
    folds: int = ValidationOptions.folds
    rolling: bool = False
    train: str | None = None  # these two are a refit schedule, in place of the folds
    step: str | None = None


@router.get("/validation")
@json_route
def verdict(run: str, member: int | None = None) -> object:
    stored = stored_run(run, member)
    found = problem = None
    try:
        found = read_validation(verdict_folder(stored.folder, stored.member))
    except InputError as error:
        problem = in_page_words(str(error))
    return {
        "validation": found and _described(found, apart=bool(stored.symbols)),
        "options": found.options if found else asdict(ValidationOptions()),
        "problem": problem,
        "inherited": inherited_verdict(stored) and describe_verdict(stored),
        "subject": _subject(run, stored.member),
    }


@router.post("/validate")
@json_route
def validate(form: ValidationForm, session: CurrentSession) -> object:
    return start_validation(form, session)


def start_validation(form: ValidationForm, session: Session) -> dict[str, Any]:
    options = ValidationOptions(**form.model_dump(exclude={"run", "member"}))
    run = checked_run(session.folder, form.run, "validate", form.member)
    settings = machine_settings()

    def work(task: Task) -> object:
        def progress(step: ValidationProgress) -> None:
            task.report(**asdict(step) | {"step": format_step(step.step)})

        with collecting() as notices:
            solution = open_own(session.folder, run, "validate")
        found, _ = validate_solution(
            solution,
            run.folder,
            options=options,
            acceleration=settings.acceleration,
            runs_dir=settings.runs_dir,
            notices=notices,
            progress=progress,
            report=True,
        )
        return {"said": f"Verdict: {found.verdict}."}

    screen = ["result", form.run, *([run.member] if run.member else [])]
    return session.tasks.start("validation", _subject(form.run, run.member), screen, work)


def _subject(run: str, member: int | None) -> str:
    return f"member {member} of {run}" if member else run


def _described(validation: Validation, *, apart: bool) -> dict[str, object]:
    pictures = {
        "The real score among the permutations": permutation_chart(validation),
        "The walk-forward folds": walk_forward_chart(validation),
        "Each parameter's plateau": sensitivity_chart(validation),
    }
    return {
        "verdict": validation.verdict,
        "reasons": list(map(in_page_words, validation.reasons)),
        "warnings": list(map(in_page_words, validation.warnings)),
        "expectation": expectation_chart(validation),
        "pictures": {title: figure for title, figure in pictures.items() if figure},
        "sections": [section._asdict() for section in sections_of(validation, apart=apart)],
        "legend": LEGEND,
        "notices": list(map(in_page_words, validation.notices)),
    }
