# Advisories appear without any change of ours, so this also runs every week.
name: Dependencies

on:
  push:
    branches: [main]
  pull_request:
    paths: [Cargo.lock, Cargo.toml, deny.toml]
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  deny:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories licenses sources
