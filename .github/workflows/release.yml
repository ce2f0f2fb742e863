# A pushed tag publishes a release. A run started by hand builds the same things and publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  notes:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: .github/scripts/notes >>"$GITHUB_STEP_SUMMARY"

  binaries:
    needs: notes
    strategy:
      matrix:
        include:
          # The container's glibc is older than the runner's, so the binary runs on more systems.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1-bookworm" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1-bookworm" }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      FIRESTELLAR_COMMIT: ${{ github.sha }}
      RUSTUP_TOOLCHAIN: stable
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: cargo build --locked --release --target "$TARGET"
      - run: .github/scripts/smoke-test "target/$TARGET/release/firestellar"
      - run: .github/scripts/archive "target/$TARGET/release/firestellar" "$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: archive-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  images:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v7
      - run: .github/scripts/images
        env:
          GH_TOKEN: ${{ github.token }}

  release:
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: archive-*
          merge-multiple: true
          path: dist
      - run: .github/scripts/formula
      - uses: actions/upload-artifact@v7
        with:
          name: formula
          path: |
            dist/SHA256SUMS
            dist/firestellar.rb
          overwrite: true
      - run: .github/scripts/publish
        env:
          GH_TOKEN: ${{ github.token }}

  homebrew:
    needs: release
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: formula
          path: dist
      - run: .github/scripts/propose-formula
        env:
          GH_TOKEN: ${{ secrets.HOMEBREW_TAP_TOKEN }}
          HOMEBREW_TAP: ${{ vars.HOMEBREW_TAP }}
