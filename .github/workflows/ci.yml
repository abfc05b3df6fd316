name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # Live runs need FUSE and user namespaces.
      options: --privileged
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - run: echo 0 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns || true
      - run: .ci/run

  # Tests that need Linux say that they were skipped.
  macos:
    runs-on: macos-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && cargo +1.95 test --locked

  # The container above has no way to get actionlint.
  workflows:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: docker://rhysd/actionlint:1.7.7
