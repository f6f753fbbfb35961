# Builds the two commands for each system, and attaches them to a draft release of the tag.
name: Release

on:
  push:
    tags: ['v[0-9]+.*']

permissions:
  contents: write

jobs:
  draft:
    runs-on: ubuntu-latest
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --notes 'See CHANGELOG.md.'
        env:
          GH_TOKEN: ${{ github.token }}

  commands:
    needs: draft
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu gives the widest range of glibc.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, macos-15-intel, windows-latest]
        command:
          - { name: mcpbelt, folder: mcp-cli, features: embeddings }
          - { name: registry-probe, folder: registry-probe, features: serve }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: rustup default 1.95
      - uses: taiki-e/upload-rust-binary-action@v1
        with:
          bin: ${{ matrix.command.name }}
          manifest-path: ${{ matrix.command.folder }}/Cargo.toml
          features: ${{ matrix.command.features }}
          include: LICENSE-APACHE,LICENSE-MIT
          checksum: sha256
          token: ${{ github.token }}
