"""`evobt resume`"""

from typing import Annotated

from evobt.cli import options
from evobt.cli.console import working
from evobt.cli.flags import Flags, locate_run, takes
from evobt.cli.options import flag

Total = Annotated[
    str | None, flag("--generations", "N", "A new total, which extends a finished run too.")
]


@takes(last=[*options.HARDWARE, options.run_inputs, options.reading])
def resume(
    flags: Flags,
    run: options.RunFolder,
    generations: Total = None,
    validate: options.Validate = False,
    trades: options.Trades = None,
    fills: options.Fills = None,
    equity: options.Equity = None,
    as_json: options.Json = False,
) -> None:
    """Go on with an interrupted run, extend a finished one, or mend its files.

    The history and the winner are those of a run that was never interrupted, with any number of
    workers. It stops if the bars have changed since.
    """
    from evobt.api.inputs import files_read
    from evobt.api.resume import reopen_search
    from evobt.cli.running import print_run, run_to_the_end, showing_search, write_files
    from evobt.views.csv import Exports
    from ohlcv.support.notices import notify
    from optimizer.evaluators.factory import one_command

    flags.with_resource(one_command())
    with working() as messages:
        run, settings = locate_run(run), flags.run_settings()
        named = {"trades": trades, "fills": fills, "equity": equity}
        Exports.checked(keep=(), out=run, **named)  # before the work
        with showing_search(messages) as show:
            search = reopen_search(
                run,
                settings.acceleration,
                flags.sources(settings),
                generations=settings.generations,
                objective=settings.objective,
                runs_dir=settings.runs_dir,
                progress=show,
            )
            result = run_to_the_end(search, messages)
        for notice in result.notices:  # those from before the break
            notify(notice)
        assert search.study.strategy
        keep = files_read(search.study.strategy, search.study.symbols, search.study.universe)
        files = write_files(result, Exports.checked(keep=keep, **named))
    document = result.to_dict()
    print_run(
        result, document, files, settings, messages.notices, validate=validate, as_json=as_json
    )
