name: nlsql-gate
description: Decide whether a text-to-SQL run can be released, and save the evidence.

inputs:
  system-version:
    description: The version of the system to be released.
    required: true
  contract:
    description: The file that says what counts as a right answer, unless the configuration names it.
    default: ""
  responses:
    description: The snapshot, unless the configuration names it.
    default: ""
  labels:
    description: Label files, one a line. The configured ones are read only if responses is not given.
    default: ""
  arguments:
    description: The requirements, and any other flags of nlsql-gate, separated by spaces.
    default: --require-release-ready
  output:
    description: A folder for the bundle, the JUnit file, the Markdown report and the pairs to label.
    default: nlsql-gate
  run:
    description: With true, first ask your system its questions, with the configured nlsql run.
    default: "false"
  extras:
    description: The extras to install, separated by commas, as in postgres,duckdb.
    default: ""
  comment:
    description: With true, keep one comment on the pull request up to date. It needs pull-requests write.
    default: "false"

outputs:
  bin:
    description: The folder that holds nlsql and nlsql-gate. The job's path is left as it is.
    value: ${{ steps.find.outputs.bin }}

runs:
  using: composite
  steps:
    - name: Find nlsql-gate
      id: find
      shell: bash
      run: |
        if found=$(command -v nlsql-gate); then
          echo "bin=$(dirname "$found")" >>"$GITHUB_OUTPUT"
        elif [ "$RUNNER_OS" = Windows ]; then
          echo "::error::This action cannot build nlsql-gate on Windows. Use a Linux or macOS runner."
          exit 2
        elif ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
          echo "::error::nlsql-gate needs Python 3.11 or later. Add actions/setup-python before it."
          exit 2
        else
          # A wheel serves every Python, but only this system and these sources.
          cd "$GITHUB_ACTION_PATH" || exit
          digest=$(
            find .cargo Cargo.* pyproject.toml gate nlsql pytest_nlsql rust_compare -type f \
              ! -name '*.pyc' ! -name '*.so' -print0 | LC_ALL=C sort -z | xargs -0 cat |
              python3 -c 'import hashlib, platform, sys
        system = str([platform.libc_ver(), platform.mac_ver()[0]]).encode()
        print(hashlib.sha256(system + sys.stdin.buffer.read()).hexdigest())'
          )
          echo "key=nlsql-gate-$RUNNER_OS-$RUNNER_ARCH-$digest" >>"$GITHUB_OUTPUT"
          echo "bin=$RUNNER_TEMP/nlsql-gate/bin" >>"$GITHUB_OUTPUT"
        fi
    - name: Restore the wheel
      id: restore
      if: steps.find.outputs.key
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.find.outputs.key }}
        path: ${{ runner.temp }}/nlsql-gate-wheel
    - name: Install nlsql-gate
      if: steps.find.outputs.key
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        # A system that is a Python function runs in here, so the job's packages stay visible.
        python3 -m venv --system-site-packages "$RUNNER_TEMP/nlsql-gate"
        pip=("$RUNNER_TEMP/nlsql-gate/bin/python" -m pip --quiet)
        folder=$RUNNER_TEMP/nlsql-gate-wheel
        if ! compgen -G "$folder/*.whl" >/dev/null; then
          echo "Compiling nlsql-gate, which takes some minutes. Later runs use the cache."
          "${pip[@]}" wheel --no-deps --wheel-dir "$folder" "$GITHUB_ACTION_PATH"
        fi
        wheels=("$folder"/*.whl)
        "${pip[@]}" install "${wheels[0]}${EXTRAS:+[$EXTRAS]}"
    # Saved now, since a cache that is saved at the job's end is lost whenever the gate blocks.
    - name: Save the wheel
      if: steps.find.outputs.key && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        key: ${{ steps.find.outputs.key }}
        path: ${{ runner.temp }}/nlsql-gate-wheel
    - name: Ask the system
      if: inputs.run == 'true'
      shell: bash
      env:
        BIN: ${{ steps.find.outputs.bin }}
        SYSTEM_VERSION: ${{ inputs.system-version }}
      run: |
        "$BIN/nlsql" run --system-version "$SYSTEM_VERSION"
    - name: Decide
      id: decide
      shell: bash
      # Inputs reach the script as variables, so that none of them is ever run as code.
      env:
        BIN: ${{ steps.find.outputs.bin }}
        SYSTEM_VERSION: ${{ inputs.system-version }}
        CONTRACT: ${{ inputs.contract }}
        RESPONSES: ${{ inputs.responses }}
        LABELS: ${{ inputs.labels }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUTPUT: ${{ inputs.output }}
      run: |
        read -r -d '' -a flags <<<"$ARGUMENTS" || true
        if [ -n "$CONTRACT" ]; then flags+=(--contract "$CONTRACT"); fi
        if [ -n "$RESPONSES" ]; then flags+=(--responses "$RESPONSES"); fi
        while IFS= read -r file; do
          if [ -n "$file" ]; then flags+=(--labels "$file"); fi
        done <<<"$LABELS"
        code=0
        "$BIN/nlsql-gate" "${flags[@]}" --system-version "$SYSTEM_VERSION" \
          --require-bundle --bundle "$OUTPUT/bundle" --write-unlabelled "$OUTPUT/todo.csv" \
          --junit "$OUTPUT/junit.xml" --markdown "$OUTPUT/report.md" || code=$?
        if [ "$code" -le 1 ]; then
          cat "$OUTPUT/report.md" >>"$GITHUB_STEP_SUMMARY"
          echo "decided=true" >>"$GITHUB_OUTPUT"
        fi
        exit "$code"
    # Only this step is given the token.
    - name: Comment
      if: ${{ !cancelled() && inputs.comment == 'true' && github.event.pull_request.number }}
      shell: bash
      env:
        TOKEN: ${{ github.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        OUTPUT: ${{ inputs.output }}
        DECIDED: ${{ steps.decide.outputs.decided }}
      run: |
        python3 -I "$GITHUB_ACTION_PATH/action/comment.py"
