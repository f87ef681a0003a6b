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
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    # The packages run on systems at least as new as the one that built them.
    container: debian:12
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: test, run: ./dev demo && ./dev test && ./dev tsan }
          - { name: lint, run: ./dev lint }
          - { name: package, run: ./dev package && ./dev test package }
          - { name: aarch64, run: ./dev test aarch64 }
    env:
      CCACHE_DIR: /ccache
      CCACHE_MAXSIZE: 1G
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git && git config --global safe.directory '*'
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /ccache
          key: ccache-${{ matrix.name }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.name }}-
      - run: ${{ matrix.run }}
      - if: matrix.name == 'package'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
