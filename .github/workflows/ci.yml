name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# The runners have no real data: tests that need it skip, and the gates use the simulated slices.
env:
  RULBENCH_OFFLINE: "1"

# The jobs for Windows, macOS and the lowest versions have not been run yet.
jobs:
  tox:
    name: ${{ matrix.environments }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, environments: check }
          - { os: ubuntu-latest, environments: regress }
          - { os: ubuntu-latest, environments: "quick,tests" }
          - { os: windows-latest, environments: "quick,tests" }
          - { os: macos-latest, environments: "quick,tests" }
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install OpenMP, which LightGBM needs
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: pip install --constraint constraints.txt tox tox-uv
      - run: tox -e "${{ matrix.environments }}"

  # A pull request commits no pages: pages.yml renders them after the merge.
  records:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install --constraint constraints.txt tox tox-uv
      - run: tox -e boards -- --records-only

  lowest:
    name: tests on the lowest versions that pyproject.toml allows
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install --constraint constraints.txt uv
      - run: uv pip install --system --resolution lowest-direct --editable ".[dask,regress]"
      - run: uv pip install --system --group test
      - run: pytest --numprocesses auto
