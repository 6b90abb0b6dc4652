# The tests, and scripts/smoke on the tools that users run.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  tests:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - run: scripts/test

  smoke:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
            cluster: |
              kind create cluster
              helm install traefik traefik --repo https://traefik.github.io/charts --set ports.web.hostPort=80
          - runner: ubuntu-24.04
            cluster: |
              GOBIN=$HOME/.cargo/bin go install github.com/k3d-io/k3d/v5@latest
              k3d cluster create
          - runner: ubuntu-24.04
            cluster: minikube start --addons ingress
          - runner: macos-15
            flags: --only host
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - run: cargo install --locked --debug --path .
      - if: matrix.cluster
        run: ${{ matrix.cluster }}
      - run: scripts/smoke ${{ matrix.flags }}
