name: Test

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
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # .ci/run needs root on Debian, and bubblewrap needs namespaces that a container forbids by default.
    container:
      image: node:20-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Prepare the container
        run: |
          git config --global --add safe.directory "$PWD"
          # Ubuntu keeps user namespaces from users who are not root, and some tests run as one.
          setting=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
          if [ -e "$setting" ]; then echo 0 >"$setting"; fi
      - run: .ci/run
      - name: Run the sandbox's tests against the model of Seatbelt
        run: npx vitest run --config test/sandbox/seatbelt/vitest.config.ts

  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
          cache: npm
      - name: Prepare the machine
        run: |
          brew install redis uv
          # The proxy's tests use a second loopback address, which macOS does not have by default.
          sudo ifconfig lo0 alias 127.0.0.2 up
      - run: npm ci
      - name: Show the sandbox's self-test
        run: node dist/cli/main.js check
      - run: npm test
