# Copy this to .github/workflows/images.yaml.
#
# A pull request builds and tests the cells that differ from the last release. A tag such as v2026.1 also
# publishes them, and makes a GitHub release whose release.json the next run compares with.
name: images

on:
  pull_request:
  push:
    tags: ["v*"]

concurrency: images-${{ github.event_name == 'push' && 'release' || github.ref }}

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      cells: ${{ steps.changed.outputs.cells }}
    steps:
      - uses: actions/checkout@v4
      - run: make .venv/.runtime
      - name: Fetch the last release's manifest
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh release list --exclude-drafts --limit 1 --json tagName --jq '.[].tagName')
          if [ -n "$last" ]; then
            gh release download "$last" --pattern release.json
          else
            echo '{"format": 1}' >release.json
          fi
      - name: Find the cells that changed
        id: changed
        run: |
          .venv/bin/envkiln lock --check
          cells=$(.venv/bin/envkiln list --changed-since release.json --json | jq -c 'map(.cell) | unique')
          echo "cells=$cells" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: last
          path: release.json

  cell:
    needs: plan
    if: needs.plan.outputs.cells != '[]'
    # CUDA cells need more disk than a standard runner has: name a larger one.
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.plan.outputs.cells) }}
    env:
      CELL: ${{ matrix.cell }}
    steps:
      - uses: actions/checkout@v4
      - run: make .venv/.runtime
      - name: Allow the sandbox's user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build and test
        if: github.event_name != 'push'
        run: .venv/bin/python scripts/build_matrix.py "$CELL"
      - name: Build, test and publish
        if: github.event_name == 'push'
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          .venv/bin/python scripts/build_matrix.py "$CELL" --version "$GITHUB_REF_NAME" --to "ghcr.io/${GITHUB_REPOSITORY,,}"
      - uses: actions/upload-artifact@v4
        if: github.event_name == 'push'
        with:
          name: cell-${{ strategy.job-index }}
          path: build/release.json

  release:
    needs: cell
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: make .venv/.runtime
      - uses: actions/download-artifact@v4
        with:
          path: parts
      - name: Join the manifests
        run: |
          parts=(parts/last/release.json parts/cell-*/release.json)
          .venv/bin/envkiln release --json "${parts[@]/#/--release=}" >release.json
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" release.json --generate-notes
