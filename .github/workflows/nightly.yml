name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  search:
    name: ${{ matrix.part }} ${{ matrix.shard }} of ${{ matrix.of }}
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # Live runs need FUSE and user namespaces.
      options: --privileged
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        # To search more, add shards.
        include:
          - { part: search, shard: 1, of: 4 }
          - { part: search, shard: 2, of: 4 }
          - { part: search, shard: 3, of: 4 }
          - { part: search, shard: 4, of: 4 }
          - { part: turmoil, shard: 1, of: 2 }
          - { part: turmoil, shard: 2, of: 2 }
          - { part: reduction, shard: 1, of: 1 }
          - { part: fuzz, shard: 1, of: 2 }
          - { part: fuzz, shard: 2, of: 2 }
          - { part: exhaustive, shard: 1, of: 1 }
          - { part: scenarios, shard: 1, of: 1 }
          - { part: loom, shard: 1, of: 1 }
          - { part: mutants, shard: 1, of: 2 }
          - { part: mutants, shard: 2, of: 2 }
          - { part: live, shard: 1, of: 1 }
          - { part: imports, shard: 1, of: 1 }
          - { part: sample, shard: 1, of: 1 }
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: echo 0 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns || true
      # A cache cannot be overwritten, so each night saves its own and starts from the latest.
      - if: matrix.part == 'fuzz'
        uses: actions/cache/restore@v5
        with:
          path: target/corpus
          key: corpus-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-${{ matrix.shard }}-
      - run: >
          .ci/nightly ${{ matrix.part }} --time 1h --night ${{ github.run_number }}
          --shard ${{ matrix.shard }}/${{ matrix.of }}
      - if: ${{ !cancelled() && matrix.part == 'fuzz' }}
        uses: actions/cache/save@v5
        with:
          path: target/corpus
          key: corpus-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: part-${{ matrix.part }}-${{ matrix.shard }}
          path: target/nightly
          if-no-files-found: error

  collect:
    needs: search
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          pattern: part-*
          path: nightly
          merge-multiple: true
      - run: cargo run --release --locked -- audit --out nightly/audit nightly/*.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: nightly
          path: nightly

  install:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory '*'
      - run: .ci/install
