name: Leaderboard pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# Only the newest commit needs pages.
concurrency:
  group: pages
  cancel-in-progress: true

jobs:
  # Rendering imports every method, so this job has no write permission.
  render:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install --constraint constraints.txt tox tox-uv
      - run: tox -e pages,boards
      - run: git add leaderboards && git diff --cached --binary --no-renames > pages.patch
      - uses: actions/upload-artifact@v6
        with:
          name: pages
          path: pages.patch

  # This job runs no code from the repository, and applies changes to the pages alone.
  commit:
    needs: render
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v7
        with:
          name: pages
          path: ${{ runner.temp }}
      - name: Commit the pages
        run: |
          git apply --cached --allow-empty --exclude='leaderboards/records/*' \
            --include='leaderboards/*' "$RUNNER_TEMP/pages.patch"
          git diff --cached --quiet && exit 0
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git commit --message "Render the leaderboards"
          git push
