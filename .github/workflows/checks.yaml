name: Checks

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # The tests install their tools with apt, as root.
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          python -m venv .venv
          .venv/bin/pip install --requirement requirements-dev.lock
          .venv/bin/pip install --no-deps --editable .
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - run: ruff check
      - run: ruff format --check
      - run: mypy
      - run: lint-imports
      - run: python -m tools.generate --check
      - run: pytest tests/unit tests/integration
