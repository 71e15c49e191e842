# Gates this repository's demo run with its own action.
name: gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: ./
        with:
          system-version: ${{ github.sha }}
          contract: snapshots/demo/contract.md
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: release-evidence
          path: nlsql-gate
