---
name: test

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      # The runner's own Docker drops bridged traffic, which the lab's nodes need.
      - run: sudo iptables --policy FORWARD ACCEPT
      - run: ./scripts/test
