name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # Ubuntu's Chromium is a snap, and its HAProxy is not the one that the fleet is tested with.
    container:
      image: debian:13
      options: --init
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git python3-venv
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
