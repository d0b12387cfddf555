import codecs
import inspect
import os
import re
from pathlib import Path

import pytest

from backtest.costs import Costs
from backtest.hardware.devices import usable_cores
from evobt.api import optimize
from evobt.config.envfile import Entry
from evobt.config.settings import DATA_DIR, KEYS, RUNS_DIR, Settings, read_settings
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.options import Acceleration, SearchOptions

ROOT = Path(__file__).resolve().parents[3]
DOWNLOAD = ("ticker", "timeframe", "exchange", "polygon_api_key", "polygon_url")
SECRET = "hunter2-swordfish"

CLEAN = "# Coûts\nGA_POPULATION_SIZE=24\nGA_SIGMA=0.3\nEVOBT_DATA=café bars.csv\n"
READ = {"population": 24, "sigma": 0.3, "data": "café bars.csv"}


def read(content, flags=None, stored=None):
    """The settings that differ from their defaults, and the notices."""
    Path(".env").write_bytes(content if isinstance(content, bytes) else content.encode())
    with collecting() as notices:
        settings = read_settings(flags or {}, stored=stored)
    return settings.model_dump(exclude_defaults=True), notices


def refusal(content, flags=None):
    with pytest.raises(InputError) as caught:
        read(content, flags)
    return str(caught.value)


def test_flag_outranks_run_outranks_environment_outranks_file(monkeypatch):
    file, flags = "BACKTEST_FEE_BP=1", {"fee_bp": Entry("4", "--fee-bp")}
    stored = {"fee_bp": Entry("3", "the run")}
    assert read(file)[0] == {"fee_bp": 1}
    monkeypatch.setenv("BACKTEST_FEE_BP", "2")
    assert read(file)[0] == {"fee_bp": 2}
    assert read(file, stored=stored)[0] == {"fee_bp": 3}
    assert read(file, flags, stored)[0] == {"fee_bp": 4}
    assert read(file, stored={"fee_bp": None})[0] == {}


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("USE_SPECTRE_CUDA=True", {"device": "cuda"}),
        ("USE_SPECTRE_CUDA=0", {"device": "cpu"}),
        ("USE_SPECTRE_TRADING=yes", {"engine": "torch"}),
        ("USE_SPECTRE_TRADING=false", {"engine": "numba"}),
        ("GA_ACCELERATION=multicore", {"workers": usable_cores()}),
        ("GA_ACCELERATION=cpu", {"workers": 1}),
        ("GA_ACCELERATION=GPU", {"device": "cuda"}),
        ("GA_ACCELERATION=auto", {}),
    ],
)
def test_an_old_key_stands_for_one_of_ours(line, meaning, monkeypatch):
    assert read(line) == (meaning, [])
    monkeypatch.setenv(*line.split("="))
    assert read("") == (meaning, [])


def test_an_old_key_ranks_below_ours_in_its_own_source_alone(monkeypatch):
    file = "EVOBT_DEVICE=mps\nUSE_SPECTRE_CUDA=false\nGA_ACCELERATION=gpu"
    assert read(file)[0] == {"device": "mps"}
    assert read(file.partition("\n")[2])[0] == {"device": "cpu"}
    monkeypatch.setenv("USE_SPECTRE_CUDA", "true")
    assert read(file)[0] == {"device": "cuda"}
    monkeypatch.setenv("EVOBT_DEVICE", "auto")
    assert read(file)[0] == {"device": "auto"}
    assert read(file, {"device": Entry("cpu", "--device")})[0] == {"device": "cpu"}


def test_old_keys_never_put_numba_on_a_gpu(monkeypatch):
    file = "USE_SPECTRE_CUDA=true\nUSE_SPECTRE_TRADING=false"
    values, (notice,) = read(file)
    assert values == {"engine": "numba"}
    assert notice.startswith("USE_SPECTRE_CUDA (line 1 of .env) is ignored")
    assert read("USE_SPECTRE_CUDA=1", {"engine": Entry("numba", "--engine")})[0] == values
    assert read(file, {"device": Entry("cuda", "--device")})[0] == {"device": "cuda"}
    monkeypatch.setenv("USE_SPECTRE_CUDA", "true")
    assert read("EVOBT_ENGINE=numba")[0] == {"device": "cuda"}


@pytest.mark.parametrize("key", ["USE_SPECTRE_CUDA", "USE_SPECTRE_TRADING", "GA_ACCELERATION"])
def test_a_bad_value_of_an_old_key_is_refused_unless_outranked(key):
    assert f"{key} (line 1 of .env) must be" in refusal(f"{key}=turbo")
    ours = "EVOBT_ENGINE=auto\nEVOBT_DEVICE=auto\nEVOBT_WORKERS=1\n"
    assert read(f"{ours}{key}=turbo") == read(ours)


def test_zero_is_a_value():
    read("GA_SEED=0\nGA_HOLDOUT=0")
    settings = read_settings({})
    assert (settings.seed, settings.search().holdout) == (0, 0)


def test_settings_give_the_librarys_options():
    read("BACKTEST_FEE_BP=2\nEVOBT_WORKERS=3\nGA_SIGMA=0.3")
    settings = read_settings({})
    assert (settings.costs, settings.acceleration) == (Costs(fee_bp=2), Acceleration(workers=3))
    assert settings.search(combine="worst", require=None) == SearchOptions(
        sigma=0.3, combine="worst"
    )


def test_a_setting_that_a_command_does_not_use_cannot_stop_it():
    Path(".env").write_text("GA_SIGMA=wide\nEVOBT_RUNS_DIR=mine")
    settings = read_settings({"seed": Entry("3", "--seed")}, only=["runs_dir"])
    assert settings.model_dump(exclude_defaults=True) == {"runs_dir": "mine", "seed": 3}


def test_empty_means_unset(monkeypatch):
    monkeypatch.setenv("GA_SIGMA", " ")
    content = 'GA_SIGMA=0.3\nGA_SEED=\nGA_GENERATIONS=""\nEVOBT_DATA= # none\n'
    assert read(content) == ({"sigma": 0.3}, [])


def test_generic_names_in_the_environment_are_not_ours(monkeypatch):
    for name in ("DATA", "ENGINE", "seed", "WORKERS", "population"):
        monkeypatch.setenv(name, "7")
    assert read("") == ({}, [])


def test_a_folder_called_env_is_no_settings_file():
    Path(".env").mkdir()
    assert read_settings({}).model_dump(exclude_defaults=True) == {}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.partition("\n")[2].encode("utf-8-sig"), id="bom"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"), id="utf-16-be"),
        pytest.param(CLEAN.encode("utf-16-le"), id="utf-16-with-no-mark"),
        pytest.param(CLEAN.encode("cp1252"), id="cp1252"),
        pytest.param(CLEAN.replace("\n", "\r"), id="cr"),
        pytest.param(CLEAN.lower(), id="lower-case"),
        pytest.param(CLEAN.rstrip(), id="no-last-newline"),
        pytest.param(re.sub(r"(?m)^(?=\w)", "export ", CLEAN), id="export"),
        pytest.param(re.sub("=(.*)", r'="\1"  # "why"', CLEAN), id="double-quotes"),
        pytest.param(re.sub("=(.*)", r"='\1'", CLEAN), id="single-quotes"),
        pytest.param(re.sub("=(.*)", "=\u201c\\1\u201d", CLEAN), id="curly-quotes"),
        pytest.param(re.sub("(.*)=(.*)", r"\n  \1 = \2\t# why", CLEAN), id="spaces"),
        pytest.param("N=24\n" + CLEAN.replace("=24", "=${N}"), id="variable"),
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(content):
    assert read(content) == (READ, [])


@pytest.mark.parametrize("quote", ["", '"', "'"])
def test_backslashes_of_a_windows_path_stay(quote):
    path = r"\\nas\bars\new\ada.csv"
    assert read(f"EVOBT_DATA={quote}{path}{quote}")[0] == {"data": path}


def test_the_last_of_two_lines_counts_with_a_notice():
    values, (notice,) = read("GA_SEED=1\n\nGA_SEED=2")
    assert values == {"seed": 2}
    assert "GA_SEED" in notice
    assert "line 3" in notice


@pytest.mark.parametrize(
    "line",
    [
        "GA_POPULATION_SIZE=many",
        "GA_POPULATION_SIZE=1",
        "GA_GENERATIONS=2.5",
        "GA_GENERATIONS=1.000",
        "BACKTEST_CAPITAL=10.000",
        "GA_MUTATION_RATE=20%",
        "GA_SIGMA=0,1",
        "GA_SIGMA=nan",
        "GA_ELITE_FRACTION=1.5",
        "GA_TOURNAMENT_SIZE=0",
        "GA_SEED=-1",
        "GA_OBJECTIVE=sharp",
        "GA_MIN_TRADES=-1",
        "GA_HOLDOUT=25",
        "BACKTEST_FEE_BP=-1",
        "BACKTEST_SLIPPAGE_BP=inf",
        "BACKTEST_FROM=01/02/2024",
        "BACKTEST_TO=soon",
        "EVOBT_ENGINE=cuda",
        "EVOBT_DEVICE=numba",
        "EVOBT_WORKERS=0",
        "EVOBT_FALLBACK=perhaps",
        "EVOBT_WORKER_VRAM_GB=0",
        "EVOBT_WORKER_TIMEOUT=-1",
    ],
)
def test_a_bad_value_names_its_key_and_its_place(line, monkeypatch):
    key, value = line.split("=")
    message = refusal(f"# comment\n\n{line}\n")
    assert f"{key} (line 3 of .env)" in message
    assert value in message
    monkeypatch.setenv(key, value)
    assert f"{key} (in the environment)" in refusal("")
    assert refusal("", {KEYS[key]: Entry(value, "--flag")}).startswith("--flag")


def test_a_bad_value_that_is_outranked_does_no_harm():
    assert read("GA_SEED=x", {"seed": Entry("3", "--seed")})[0] == {"seed": 3}


def test_other_programs_keys_pass_in_silence():
    keys = "API_KEY DATA_PATH BASE_URL GA_TRACKING_ID DATABASE_URL EVOBT_CACHE_DIR DEBUG TZ"
    keys += " USE_DATA USE_CUDA"
    assert read("".join(f"{key}={SECRET}\n" for key in keys.split())) == ({}, [])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("GA_POPULATON_SIZE", "GA_POPULATION_SIZE"),
        ("GA_POPULATION", "GA_POPULATION_SIZE"),
        ("GA_POP_SIZE", "GA_POPULATION_SIZE"),
        ("GA_GENERATION", "GA_GENERATIONS"),
        ("GA_SEDE", "GA_SEED"),
        ("EVOBT_TICKER", "TICKER"),
        ("POLYGON_APIKEY", "POLYGON_API_KEY"),
        ("ga-sigma", "GA_SIGMA"),
        ("SEED", "GA_SEED"),
        ("EVOBT_SEED", "GA_SEED"),
        ("BACKTEST_FEE_BPS", "BACKTEST_FEE_BP"),
        ("BACKTST_FEE_BP", "BACKTEST_FEE_BP"),
    ],
)
def test_a_near_miss_warns_by_name_alone(typed, meant):
    values, (notice,) = read(f"{typed}={SECRET}")
    assert values == {}
    assert notice.startswith(typed)
    assert notice.endswith(f"{meant}?")
    assert SECRET not in notice


def test_a_near_miss_in_the_environment_warns_too(monkeypatch):
    monkeypatch.setenv("GA_GENERATION", SECRET)
    (notice,) = read("")[1]
    assert "GA_GENERATIONS?" in notice
    assert SECRET not in notice


@pytest.mark.parametrize(
    "lines",
    [
        "GA_SEED 7",
        "GA_SEED: 7",
        "GA_SEED:7",
        "set GA_SEED=7",
        'GA_SEED="7',
        f'GA_SEED="7\nKEY={SECRET}"',
        f'KEY="{SECRET}\nGA_SEED=7\nOTHER="x"',
        f'KEY="{SECRET}\nGA_SEED=7\nOTHER=x"',
    ],
)
def test_an_unreadable_line_that_would_lose_a_setting_stops(lines):
    message = refusal(f"GA_SIGMA=0.3\n\n{lines}\n")
    assert "Line 3 of .env" in message
    assert "GA_SEED" in message
    assert SECRET not in message


@pytest.mark.parametrize("line", [SECRET, f"KEY {SECRET}", f'KEY="{SECRET}'])
def test_another_unreadable_line_is_named_by_number_alone(line):
    values, (notice,) = read(f"GA_SIGMA=0.3\n{line}\nGA_SEED=7")
    assert values == {"sigma": 0.3, "seed": 7}
    assert "Line 2 of .env" in notice
    assert SECRET not in notice


def test_a_file_of_mixed_encodings_is_refused():
    assert "UTF-8" in refusal(b"GA_SIGMA=0.3\n" + "GA_SEED=7\n".encode("utf-16"))


def test_every_setting_feeds_the_library_or_the_commands():
    taken = set(inspect.signature(optimize.optimize).parameters)
    assert set(Settings.model_fields) - taken == {"runs_dir", "data_dir", *DOWNLOAD}


def test_the_example_lists_every_setting_at_its_default():
    example = (ROOT / ".env.example").read_text(encoding="utf-8")
    assert sorted(re.findall(r"(?m)^(\w+)=", example)) == sorted(KEYS)
    assert read(example)[1] == []
    defaults = {n: p.default for n, p in inspect.signature(optimize.optimize).parameters.items()}
    defaults |= {"runs_dir": RUNS_DIR, "data_dir": DATA_DIR}
    defaults |= dict.fromkeys(DOWNLOAD)
    assert read_settings({}).model_dump() == {name: defaults[name] for name in KEYS.values()}


def test_the_manual_gives_every_setting_and_the_examples_default():
    manual = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8").split("## Aliases")[0]
    rows = dict(re.findall(r"(?m)^\| `([A-Z_]+)` \|[^|]*\| (?:`([^`]*)`|[^|]*) \|", manual))
    example = (ROOT / ".env.example").read_text(encoding="utf-8")
    assert rows == dict(re.findall(r"(?m)^(\w+)=(.*)", example))


def test_reading_the_file_leaves_the_environment_alone():
    before = dict(os.environ)
    read(f"{CLEAN}KEY={SECRET}")
    assert dict(os.environ) == before
