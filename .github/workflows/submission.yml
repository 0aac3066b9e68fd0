name: Submission

# This runs submitted code, so it has no secret and no write permission. Never change the trigger
# to pull_request_target. A push to main only fills the data cache, which pull requests can read
# but cannot replace.
on:
  push:
    branches: [main]
  pull_request:
    paths: ["methods/**", "leaderboards/records/**"]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    env:
      RULBENCH_DATA: ${{ github.workspace }}/build/data
      # The first parent of a pull request's merge commit is the tip of its base branch.
      BASE: HEAD^1
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Check which files a fork changes, with the base branch's copy of the script
        if: github.event.pull_request.head.repo.fork
        run: |
          git show "$BASE:.github/check_submission.py" > "$RUNNER_TEMP/check_submission.py"
          python -I "$RUNNER_TEMP/check_submission.py" "$BASE" --only files
      - run: pip install --constraint constraints.txt tox tox-uv
      - uses: actions/cache@v5
        id: data
        with:
          path: build/data
          key: data-${{ hashFiles('datasets/parts/checksums/*.csv') }}
      - name: Download the data
        if: steps.data.outputs.cache-hit != 'true'
        run: tox -e submission -- "$BASE" --only data
      - name: Refit each method whose records have changed
        if: github.event_name == 'pull_request'
        run: tox -e submission -- "$BASE" --only records
