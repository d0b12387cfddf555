"""What `validate` keeps in a run's folder as it goes: its searches, and its seeds."""

import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import evobt
from backtest.window import Window
from optimizer.overrides import override_genes
from optimizer.run import solution_of
from optimizer.storage.folder import locked
from optimizer.validation import searches
from optimizer.validation.journal import JOURNAL, Journal
from optimizer.validation.searches import Outcome, SearchTask
from tests.evobt.cli.test_commands import refused
from tests.evobt.cli.test_validate_command import (  # noqa: F401
    BUDGET,
    SEARCH,
    VALIDATE,
    cli,
    evidence,
)

pytestmark = pytest.mark.usefixtures("few_draws")


@pytest.fixture
def conducted(monkeypatch):
    """The searches that were really done. Ctrl-C comes when there are `stop` of them."""

    class Done(list):
        stop = None

    done, conduct = Done(), searches.run_task

    def counting(study, symbols, evaluator, search):
        if len(done) == done.stop:
            done.stop = None
            raise KeyboardInterrupt
        done.append(search)
        return conduct(study, symbols, evaluator, search)

    monkeypatch.setattr(searches, "run_task", counting)
    monkeypatch.setattr(searches, "_MOST_LANES", 1)  # so that it is known which are done
    return done


def test_an_interrupted_validation_goes_on_to_the_same_result(cli, conducted):  # noqa: F811
    cli(f"{SEARCH} --out run")
    whole = evobt.validate(evobt.optimize("dip.py", "bars.csv", **BUDGET), permutations=3, folds=5)
    conducted.clear()
    conducted.stop = 3
    stopped = cli(line := f"{VALIDATE} --folds 5")
    assert stopped.status == 130
    assert "repeat the command" in " ".join(stopped.err.split())

    journal = Path("run", JOURNAL)
    first, second, third = journal.read_text().splitlines()
    journal.write_text("\n".join([first, second.replace('"score": ', '"score": 1'), third[:50]]))
    conducted.clear()
    assert evidence(cli(f"{line} --json").json) == evidence(whole.to_dict())
    assert len(conducted) == 4  # all but the first

    conducted.clear()
    assert cli(f"{line} --permutations 5 --json").json["luck"]["permutations"] == 5
    assert not conducted


def test_whatever_decides_an_outcome_is_in_its_key(cli):  # noqa: F811
    study = solution_of(evobt.optimize("dip.py", "bars.csv", **BUDGET)).study
    ((name, part),) = study.parts.items()
    search, opened = SearchTask(1, (part.train,)), []

    @contextmanager
    def inner(_):
        opened.append(1)
        yield lambda wanted: (Outcome((1.0,), 0.1, None, len(opened), 0.0) for _ in wanted)

    def answer(study=study, search=search, version="1", precision="float64"):
        with Journal(Path(), inner, version=version, precision=precision)(study) as searcher:
            return list(searcher([search]))

    first = answer()
    changes = [
        {"version": "2"},
        {"precision": "float32"},
        {"search": replace(search, seed=2)},
        {"search": replace(search, windows=(Window(200, 300),))},
        {"study": replace(study, costs=replace(study.costs, capital=5))},
        {"study": replace(study, costs=replace(study.costs, fee_bp=1))},
        {"study": replace(study, options=replace(study.options, min_trades=6))},
        {"study": replace(study, rules=override_genes(study.rules, {"window": 20}))},
        {"study": replace(study, parts={name: part._replace(candles=part.candles.head(1900))})},
    ]
    for count, change in enumerate(changes, 2):
        assert answer(**change)[0].evaluations == count, change
    assert answer() == first
    assert len(opened) == len(changes) + 1


def test_each_other_seed_is_an_attempt_even_if_interrupted_or_on_a_copy(cli, conducted):  # noqa: F811
    def attempts(line):
        shown = cli(f"{line} --json").json
        count = shown["looks"]["attempts"]
        assert shown["luck"]["corrected_p_value"] == min(1, count * shown["luck"]["p_value"])
        return count

    cli(f"{SEARCH} --out run")
    shutil.copytree("run", "copy")
    assert [attempts(f"{VALIDATE} --seed {seed}") for seed in (1, 1, 2, 1)] == [1, 1, 2, 2]
    conducted.stop = len(conducted)
    assert cli(f"{VALIDATE} --seed 3").status == 130
    assert attempts(f"{VALIDATE} --seed 1") == 3
    assert attempts(VALIDATE.replace("run", "copy")) == 4


def test_a_run_that_is_being_written_is_not_validated(cli):  # noqa: F811
    cli(f"{SEARCH} --out run")
    with locked(Path("run")):
        refused(cli, VALIDATE, "Another process")
