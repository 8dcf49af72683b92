name: sharding

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Put the address of your copy of shardcheck here, and pin it to a commit.
  SHARDCHECK: git+https://github.com/YOUR-ORG/shardcheck@COMMIT

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt "shardcheck @ $SHARDCHECK"
      - run: shardcheck gate --github --junit gate.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate-results
          path: gate.xml
