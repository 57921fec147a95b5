# Copy this to .github/workflows/fix.yaml, and allow Actions to create pull requests in the repository's settings.
#
# Each Monday it scans the locks, mends what it can, builds and tests the cells that changed, and opens a pull request.
# Text from advisories, packages and the matrix only ever passes through files, so it can't become a command.
name: fix

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

concurrency: fix

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # It runs packages' code, so it gets no token that can write.
  fix:
    # CUDA cells need more disk than a standard runner has: name a larger one.
    runs-on: ubuntu-24.04
    outputs:
      changed: ${{ steps.changes.outputs.changed }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make .venv/.runtime
      - name: Scan
        # Status 1 means that the policy is broken, which the next step is there to mend.
        run: .venv/bin/envkiln scan >"$RUNNER_TEMP/scan.txt" 2>&1 || [ $? = 1 ]
      - name: Fix
        run: .venv/bin/envkiln lock --fix >"$RUNNER_TEMP/fix.txt" 2>&1
      - name: Show both in the run's summary
        if: ${{ !cancelled() }}
        working-directory: ${{ runner.temp }}
        # Indented, they are a block of code, in which Markdown and HTML have no effect.
        run: tail --lines=+1 -- *.txt | tr -d '\r' | sed 's/^/    /' >>"$GITHUB_STEP_SUMMARY"
      - name: Find the cells that changed
        id: changes
        run: |
          .venv/bin/envkiln diff --json | jq -r '[.cells[].cell] | unique[]' >"$RUNNER_TEMP/cells"
          if [ -s "$RUNNER_TEMP/cells" ]; then echo changed=true >>"$GITHUB_OUTPUT"; fi
      - name: Build and test
        if: steps.changes.outputs.changed
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          mapfile -t cells <"$RUNNER_TEMP/cells"
          .venv/bin/python scripts/build_matrix.py -- "${cells[@]}"
      - name: Describe the change
        if: steps.changes.outputs.changed
        run: |
          mkdir "$RUNNER_TEMP/change"
          .venv/bin/envkiln diff --markdown >"$RUNNER_TEMP/change/body.md"
          git diff -- environments/locks >"$RUNNER_TEMP/change/locks.patch"
      - uses: actions/upload-artifact@v4
        if: steps.changes.outputs.changed
        with:
          name: change
          path: ${{ runner.temp }}/change

  propose:
    needs: fix
    if: needs.fix.outputs.changed
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    env:
      BRANCH: envkiln/fix
      TITLE: Mend known vulnerabilities in the locks
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: change
          path: ${{ runner.temp }}/change
      - name: Push the locks
        run: |
          git apply --index --include='environments/locks/*' "$RUNNER_TEMP/change/locks.patch"
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message "$TITLE"
          git push --force origin "HEAD:refs/heads/$BRANCH"
      - name: Open the pull request, or update the one that is open
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          body=$RUNNER_TEMP/change/body.md
          if [ "$(gh pr list --head "$BRANCH" --json number --jq length)" = 0 ]; then
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" --title "$TITLE" --body-file "$body"
          else
            gh pr edit "$BRANCH" --body-file "$body"
          fi
