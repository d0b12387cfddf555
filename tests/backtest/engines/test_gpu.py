"""What only a real CUDA device can show."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from backtest.costs import Costs
from backtest.engines.base import open_worker_engine, share_features
from backtest.hardware.allocation import allocate
from backtest.hardware.devices import DeviceError, find_hardware
from backtest.result import backtest_individual
from evobt import load, optimize
from ohlcv.timeframes import format_instant
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.backtest.engines.test_torch import MEGABYTE, every_strategy, problem
from tests.backtest.support import every_gpu_engine, read_golden
from tests.backtest.test_golden import GOLDEN

pytestmark = pytest.mark.gpu


@pytest.fixture
def spec():
    """On the first card, which is the one that torch's counters and limits refer to."""
    hardware = find_hardware()
    return allocate(replace(hardware, gpus=hardware.gpus[:1]), device="cuda", workers=1).specs[0]


@pytest.fixture
def limit_memory():
    total = torch.cuda.get_device_properties(0).total_memory
    yield lambda size: torch.cuda.set_per_process_memory_fraction(size / total)
    torch.cuda.set_per_process_memory_fraction(1.0)


@every_gpu_engine
@pytest.mark.parametrize("name", GOLDEN)
def test_golden_backtest_is_reproduced_on_cuda(shared, name, engine):
    golden, candles = read_golden(shared, name)
    rules = trace(BUILT_IN[golden["strategy"]], candles.bar_length)
    result = backtest_individual(
        rules,
        candles,
        rules.encode(golden["params"]),
        start=golden["from"],
        end=golden["to"],
        costs=Costs(golden["fee_bp"], golden["slippage_bp"]),
        engine=engine,
        device="cuda",
    )
    assert (result.engine, result.device) == (engine, "cuda")
    assert [
        (t.side, format_instant(t.entry_time.value), format_instant(t.exit_time.value), t.reason)
        for t in result.trades.itertuples()
    ] == [(t["side"], t["entry_time"], t["exit_time"], t["reason"]) for t in golden["trades"]]
    metrics = {metric: result.metrics[metric] for metric in golden["metrics"]}
    assert metrics == pytest.approx(golden["metrics"], rel=1e-8, abs=0)


@every_gpu_engine
@every_strategy
def test_a_score_on_cuda_is_the_same_to_the_bit_whatever_the_batch(spec, name, engine):
    spec = replace(spec, engine=engine)
    rules, candles, population, window = problem(name, 20_001, 65)
    whole = open_worker_engine(rules, candles, spec).score(population, window, Costs())
    sent = share_features(rules, candles, spec)
    for memory in (spec.memory, 64 * MEGABYTE, 0):
        opened = open_worker_engine(rules, candles, replace(spec, memory=memory), sent)
        assert opened.score(population[::-1], window, Costs())[::-1].tobytes() == whole.tobytes()


def test_really_running_out_of_memory_halves_the_batch(spec, limit_memory):
    rules, candles, population, window = problem("restless", 20_000, 256)
    engine = open_worker_engine(rules, candles, spec)
    expected, batch = engine.score(population, window, Costs()), engine.batch_size(window)
    limit_memory(torch.cuda.memory_reserved() + 200 * MEGABYTE)
    assert engine.score(population, window, Costs()).tobytes() == expected.tobytes()
    assert engine.batch_size(window) < min(batch, len(population))

    limit_memory(MEGABYTE)
    rules, candles, population, window = problem("restless", 1_000_000, 2)
    with pytest.raises(DeviceError, match="too little memory"):
        open_worker_engine(rules, candles, spec).score(population, window, Costs())


def test_sharing_features_gives_the_memory_back(spec):
    rules, candles, _, _ = problem("seller_exhaustion", 100_000, 1)
    before = torch.cuda.memory_allocated()
    share_features(rules, candles, spec)
    assert torch.cuda.memory_allocated() <= before


def test_finding_the_cards_leaves_no_context_where_the_drivers_tool_answers():
    script = (
        "import torch\n"
        "from backtest.hardware import devices, nvidia\n"
        "gpus, cards = devices.find_hardware().gpus, nvidia.read_cards()[1]\n"
        "assert gpus\n"
        "for n, gpu in enumerate(gpus):\n"
        "    known = f'GPU-{torch.cuda.get_device_properties(n).uuid}' in cards\n"
        "    if known and not gpu.visible.startswith('MIG-'):\n"
        "        assert not torch._C._cuda_hasPrimaryContext(n)\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], check=True)


@every_gpu_engine
def test_a_pool_searches_on_the_card_after_its_parent_has_used_it(engine):
    torch.ones(1, device="cuda")
    bars = load("demo:noise").iloc[:5000]
    options = {"population": 24, "generations": 3, "seed": 7, "min_trades": 2}
    run = optimize("rsi_reversion", bars, engine=engine, workers=2, fallback=False, **options)
    assert [(each["engine"], each["device"]) for each in run.worker_reports] == [
        (engine, "cuda")
    ] * 2
    on_cpu = optimize("rsi_reversion", bars, device="cpu", **options)
    assert run.params == on_cpu.params
    assert run.trials["sharpe"].tolist() == pytest.approx(on_cpu.trials["sharpe"], nan_ok=True)


@pytest.mark.triton
def test_tables_that_another_series_keeps_make_way(spec, limit_memory):
    rules, candles, population, window = problem("breakout", 100_000, 512)
    spec = replace(spec, engine="triton", memory=2048 * MEGABYTE)
    first, second = (open_worker_engine(rules, candles, spec) for _ in range(2))
    expected = first.score(population, window, Costs())
    limit_memory(torch.cuda.memory_reserved() + 200 * MEGABYTE)
    for engine in (second, first):
        assert engine.score(population, window, Costs()).tobytes() == expected.tobytes()
