name: Release

# A tag drafts a release. A run by hand only builds the archives.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  MACOSX_DEPLOYMENT_TARGET: "12.0"

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary needs a C library as new as the one it was built with. This image has glibc 2.28.
          - { runner: ubuntu-24.04, image: "almalinux:8" }
          - { runner: ubuntu-24.04-arm, image: "almalinux:8" }
          - { runner: macos-15-intel, image: "" }
          - { runner: macos-15, image: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    timeout-minutes: 120
    steps:
      - name: Prepare the image
        if: matrix.image
        run: |
          dnf install -y diffutils findutils gcc gcc-c++ git gzip make python3.12 tar
          ln -s /usr/bin/python3.12 /usr/local/bin/python3
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --features temporal
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$(target/release/toolcell --version)" = "toolcell ${GITHUB_REF_NAME#v}"
      - run: .ci/try target/release/toolcell "$RUNNER_TEMP/try"
      - run: .ci/archive target/release/toolcell dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.tar.gz
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
