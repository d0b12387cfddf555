"""What outside programs are written against. Adding to it is a promise; taking away breaks one."""

import inspect
import json
import shlex
from dataclasses import is_dataclass
from pathlib import Path

import pytest
import typer

import evobt
from backtest.analysis import Analysis
from evobt.cli import main
from evobt.cli.app import app
from optimizer.audit import Finding
from optimizer.heatmap import Heatmap
from optimizer.pareto import Front, Member
from optimizer.run import Split

COSTS = "fee_bp slippage_bp maker_fee_bp taker_fee_bp long_rate_pct short_rate_pct capital"
ENGINE = "engine device fallback"
WORKERS = f"{ENGINE} workers worker_vram_gb worker_timeout"
PLACEMENT = f"{ENGINE} workers precision worker_reports worker_cap"
SEARCH = """population generations patience time_limit seed objective require combine min_trades
    holdout mutation_rate sigma elite_fraction tournament_size warm_start"""
READING = "tz columns dates decimal adjust repair stamps symbol session_close"
EVIDENCE = """verdict reasons warnings objective luck walk_forward unnoticed_sharpe deflated_sharpe
    pbo deflation overfitting holdout intervals fragility looks options searches notices rule
    expected_sharpe more_years"""

NAMES = """__version__ backtest check evaluate load optimize report resume signal validate
    Check PortfolioSignal Progress Report Result Run Signal Validation ValidationProgress
    export Export
    monitor refit Monitor Refit Signals
    Add Bars Condition Long Portfolio Reduce Series Short Strategy Bool Choice Duration Float Int
    discover block only_when Discovered Origin
    account last_trade exp indicator log maximum minimum recursive sqrt trade where
    DeviceError EvobtError InputError NoResultError StrategyError WorkerError"""

# The positional parameters, and then the keyword-only ones.
FUNCTIONS = {
    "load": ("path", f"{READING} timeframe extra"),
    "backtest": (
        "strategy data",
        f"params universe others max_positions instruments combine start end {COSTS} {ENGINE}",
    ),
    "evaluate": (
        "strategy data population",
        f"universe others max_positions instruments start end {COSTS} {WORKERS}",
    ),
    "optimize": (
        "strategy data",
        f"""universe others max_positions instruments genes start end {SEARCH} {COSTS} {WORKERS}
        cluster out progress""",
    ),
    "discover": (
        "data",
        f"""improve max_conditions families blocks side universe others max_positions instruments
        genes start end {SEARCH} {COSTS} {WORKERS} cluster out progress""",
    ),
    "block": ("function", "windows levels directional"),
    "only_when": ("sides", "long short"),
    "Origin": ("", "start end data run backtests"),
    "resume": (
        "run",
        f"generations strategy data universe others objective {WORKERS} cluster progress",
    ),
    "validate": (
        "run",
        f"""member permutations folds rolling seed strategy data universe others objective runs_dir
        train step {WORKERS} cluster progress""",
    ),
    "check": (
        "strategy data",
        f"universe others max_positions instruments genes start end {COSTS}",
    ),
    "signal": (
        "run data",
        f"member strategy params universe others closed max_positions instruments start {COSTS}",
    ),
    "export": (
        "run to",
        f"""out member strategy params data timeframe universe others max_positions instruments
        {COSTS}""",
    ),
    "monitor": ("run data", "member strategy universe others end closed"),
    "refit": (
        "run data",
        f"train end closed strategy universe others objective {WORKERS} cluster out progress",
    ),
    "report": ("run", "out member benchmark heatmaps strategy data universe others"),
    "Int": ("low high", "default step"),
    "Float": ("low high", "default step log"),
    "Duration": ("low high", "default"),
    "Choice": ("options", "default"),
    "Bool": ("", "default"),
    "Long": (
        "enter",
        """exit stop target trail max_bars moving_stop moving_target enter_stop enter_limit
        cooldown size risk max_leverage priority units add reduce fill""",
    ),
    "Add": ("multiple", "when stop limit"),
    "Reduce": ("share", "when limit"),
    "Portfolio": ("sides", "max_positions"),
}

ATTRIBUTES = {
    evobt.Result: f"""params start end metrics trades equity strategy source simulated costs
        {ENGINE} notices symbols combine fills max_positions positions contributions
        instruments figures analyze to_dict plot""",
    evobt.Run: f"""params seed evaluations seconds ended exhausted options genes train holdout
        defaults buy_and_hold history trials front symbols folder notices {PLACEMENT} replay
        strategies strategy_file analyze heatmap to_dict plot""",
    evobt.Discovered: "rule params code metrics file strategy to_dict",
    Analysis: """result window train symbols notices statistics r_multiples by monthly yearly
        drawdowns rolling monte_carlo benchmark to_dict plot""",
    Heatmap: "x y metric params scores qualified to_dict plot",
    Split: "train holdout symbols to_dict",
    Front: "aims winner members member to_dict to_frame plot",
    Member: "number params scores trades rule",
    evobt.Validation: f"{EVIDENCE} seconds search_seconds equity member to_dict",
    evobt.Progress: """generation generations seed objective engine device workers best evaluations
        seconds rate seconds_left""",
    evobt.ValidationProgress: "step done planned seconds",
    evobt.Check: "strategy sources simulated ok faults remarks notices to_dict",
    Finding: "kind message remedy site code fault explain to_dict",
    evobt.Signal: """run strategy source simulated timeframe member params from_run_start
        open_passed start last_bar close position last_exit order entries cooldown stop target trail
        rungs unfilled unfunded exit_name fill account rule notices to_dict""",
    evobt.PortfolioSignal: """run strategy source simulated timeframe member params from_run_start
        open_passed start last_bar fill account symbols rule notices to_dict""",
    evobt.Signals: "run strategy member params rule symbols notices to_dict",
    evobt.Export: """to name timeframe params verdict warmup differences code config path
        config_path files notices to_dict""",
    evobt.Monitor: """status reasons run strategy source simulated member params start last_bar days
        broken_at figures evidence expected_sharpe power winners symbols history notices to_dict
        rule plot""",
    evobt.Refit: """run previous params changes before new_bars train step verdict positions signal
        notices to_dict""",
    evobt.Report: "path notices analysis heatmaps to_dict",
    evobt.Float: "low high default step log",
}

BARS = f"data universe with ticker exchange timeframe {READING}"
AGAIN = f"strategy data universe with objective {READING}"
INSTRUMENT = """instruments multiplier lot margin maintenance_margin fee_per_unit min_fee spread
    spread_unit funding tick slippage_ticks"""
FLAGS = {
    "optimize": f"""{BARS} strategy set from to {COSTS} {SEARCH} {WORKERS} cluster out validate
        max_positions {INSTRUMENT} trades fills equity json""",
    "discover": f"""{BARS} strategy set from to {COSTS} {SEARCH} {WORKERS} cluster out validate
        max_positions {INSTRUMENT} trades fills equity json improve max_conditions families blocks
        side""",
    "backtest": f"""{BARS} strategy combine params set run member from to {COSTS} {ENGINE} trades
        max_positions {INSTRUMENT} fills equity report benchmark json""",
    "validate": f"""member permutations folds rolling train step seed details {WORKERS} cluster
        {AGAIN} json""",
    "resume": f"generations validate {WORKERS} cluster {AGAIN} trades fills equity json",
    "report": f"out member benchmark heatmap {AGAIN} json",
    "signal": f"""run member strategy params set from max_positions {COSTS} {INSTRUMENT} {BARS}
        closed json""",
    "export": f"to out member strategy params set max_positions {BARS} {COSTS} {INSTRUMENT} json",
    "monitor": f"member strategy {BARS} to closed out json",
    "refit": f"train strategy objective {BARS} to closed {WORKERS} cluster out json",
    "check": f"strategy max_positions {COSTS} {INSTRUMENT} set {BARS} from to json",
    "inspect": f"universe {READING} timeframe json",
    "fetch": "ticker exchange timeframe from to json",
    "devices": f"{WORKERS} json",
    "ui": "port no_browser",
    "new": "json",
    "runs": "json",
    "strategies": "json",
}

OF_A_RUN = f"""seed {PLACEMENT} evaluations exhausted ended params train holdout defaults
    buy_and_hold notices"""


def words(text):
    return set(text.split())


def test_the_names():
    assert set(evobt.__all__) == words(NAMES)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_parameters(name):
    positional, keywords = FUNCTIONS[name]
    parameters = inspect.signature(getattr(evobt, name)).parameters.values()
    assert [p.name for p in parameters if p.kind != p.KEYWORD_ONLY] == positional.split()
    assert {p.name for p in parameters if p.kind == p.KEYWORD_ONLY} == words(keywords)


@pytest.mark.parametrize("kind", ATTRIBUTES, ids=lambda kind: kind.__name__)
def test_the_attributes(kind):
    assert is_dataclass(kind)
    found = {*dir(kind), *kind.__dataclass_fields__}
    assert {name for name in found if not name.startswith("_")} == words(ATTRIBUTES[kind])


def test_the_flags():
    found = {
        name: {p.opts[0][2:].replace("-", "_") for p in command.params if p.opts[0][:2] == "--"}
        for name, command in typer.main.get_command(app).commands.items()
    }
    assert found == {name: words(flags) for name, flags in FLAGS.items()}


def test_the_keys_that_are_printed_and_stored(capsys):
    def printed(line):
        assert main([*shlex.split(line), "--json"]) == 0
        return set(json.loads(capsys.readouterr().out))

    def stored(name):
        return set(json.loads(Path("run", name).read_text()))

    chosen = "--strategy ema_cross --data demo:sp500 --engine numba"
    about = f"strategy data simulated {COSTS}"
    assert printed(f"backtest {chosen}") == words(
        f"{about} {ENGINE} params from to metrics trades fills notices"
    )
    budget = "--population 8 --generations 2 --min-trades 3 --seed 7"
    assert printed(f"optimize {chosen} {budget} --out run") == words(
        f"run {about} objective min_trades generations {OF_A_RUN}"
    )
    assert printed("validate run --permutations 2 --folds 1") == words(f"run {EVIDENCE}")
    assert stored("best.json") == words(f"format {about} params verdict")
    assert stored("run.json") == words(f"format created versions strategy data settings {OF_A_RUN}")
    assert stored("validation.json") == words(f"format created {EVIDENCE} equity_sha256")
