# Windows has no make, so these steps spell out what .ci/run does. There is no ../shared here, so
# the tests on real bars skip, and with them the comparison with freqtrade and PineTS.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # PyPI's torch for Linux brings gigabytes of CUDA, and these machines have no GPU.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  pinned:
    name: Tests on ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --requirement requirements.txt --editable .
      - run: python -m playwright install --with-deps chromium
      - name: Lint
        if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && mypy && lint-imports
      - name: Test
        run: python -X utf8 -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
      - name: Use the wheel outside the checkout
        if: ${{ !cancelled() }}
        run: python .ci/install.py

  latest:
    name: Tests with the latest dependencies
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14" # the newest for which there is a Ray, which the tests need
      - run: python -m pip install --editable ".[dev,ccxt]"
      - run: python -m playwright install --with-deps chromium
      - run: python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

  newest-python:
    name: The main job on the newest Python
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: python -m pip install .
      - run: python .ci/using.py

  lowest:
    name: The main job at the lower bounds
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python .ci/lowest.py
