name: Build and test

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make test
      - run: make lint

  install:
    name: ${{ matrix.route }}, Python ${{ matrix.python }}, ${{ matrix.cc }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { route: wheel, python: "3.11", cc: gcc, cxx: g++, numpy: "2.0" }
          - { route: sdist, python: "3.12", cc: clang, cxx: clang++, numpy: newest }
          - { route: git, python: "3.13", cc: gcc, cxx: g++, numpy: newest }
    env:
      CC: ${{ matrix.cc }}
      CXX: ${{ matrix.cxx }}
      ROUTE: ${{ matrix.route }}
      NUMPY: ${{ matrix.numpy }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # pip clones this clone
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.cc == 'clang'
        run: sudo apt-get update && sudo apt-get install -y clang libomp-dev
      - run: python -m pip install setuptools Cython numpy auditwheel patchelf
      - run: python tools/install_check.py "$ROUTE" --numpy "$NUMPY" --tests

  # For a release. These keep what they build as artifacts, and publish nothing.
  wheels:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run --spec 'cibuildwheel~=4.4' cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
          if-no-files-found: error

  sdist:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
