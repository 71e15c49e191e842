# The full ladder on Mini-Dev, every night. It runs only once it is copied to .github/workflows.
# It needs the secret MISTRAL_API_KEY, and a few-shot pool at eval/fewshot.jsonl: see
# docs/reference/ablations.md.
name: nightly ladder

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs at once would each take the whole of the model's rate.
concurrency: nightly-ladder

env:
  MODEL: mistral/codestral-latest
  ABLATE: --budget 20 --requests-per-minute 60
  FEWSHOT: eval/fewshot.jsonl
  NLSQL_CACHE_DIR: build/cache

jobs:
  ladder:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v7
      - name: Download Mini-Dev
        run: |
          make install
          .venv/bin/nlsql data download bird-mini-dev --out build/data

      # Each night asks the model afresh. Only a rerun of a failed job resumes.
      - uses: actions/cache/restore@v5
        with:
          path: build/cache
          key: replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: replies-${{ github.run_id }}-
      - name: Run the ladder
        timeout-minutes: 280
        env:
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
        run: make eval-full
      - uses: actions/cache/save@v5
        if: failure()
        with:
          path: build/cache
          key: replies-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Show the tables
        run: cat build/eval/*/ladder.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        with:
          name: ladder
          path: build/eval
