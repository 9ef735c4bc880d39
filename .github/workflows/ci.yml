name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.12
            3.15
            3.14
          cache: pip
      - run: .ci/run

  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      # HEAD is the pull request merged into its base, and HEAD^1 is that base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      - run: python -m pip install ".[fast]"
      - name: Compare with the base
        run: >-
          pcabench compare HEAD^1 HEAD --baseline --markdown --out gate
          | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: gate

  # Runs once the repository variable GPU_RUNNER holds the label of a runner with an NVIDIA card.
  # Code from a fork must never reach that machine.
  gpu:
    if: >-
      vars.GPU_RUNNER != '' &&
      (github.event_name != 'pull_request' ||
      github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install
        env:
          EXTRAS: ${{ vars.GPU_EXTRAS || 'cuda13,cuml-cu13' }}
        run: |
          python -m venv .venv
          .venv/bin/python -m pip install --editable ".[test,$EXTRAS]"
      - run: make gpu PYTHON=.venv/bin/python
      - name: Compare with the base
        if: github.event_name == 'pull_request'
        env:
          BACKENDS: ${{ vars.GPU_BACKENDS || 'cupy,cuml' }}
        run: >-
          .venv/bin/pcabench compare HEAD^1 HEAD --backends "$BACKENDS" --rows 400000
          --components 256 --budget 900 --markdown | tee -a "$GITHUB_STEP_SUMMARY"
