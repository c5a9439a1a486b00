---
name: weekly

"on":
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tier:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        tier:
          - --faults
          - --platforms
          - --live
          - --crashes
          - --toolkit
          - --slow
          - --real-driver
          - --real-driver --from-bundle
    steps:
      - uses: actions/checkout@v4
      - run: ./scripts/test ${{ matrix.tier }}

  newest:
    name: the newest tools and dependencies
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: ./scripts/setup newest
      - run: git diff constraints.txt
      - run: ./scripts/test
