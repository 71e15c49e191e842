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

runs:
  using: composite
  steps:
    - name: Install nlsql-gate
      shell: bash
      run: |
        if ! command -v nlsql-gate >/dev/null; then
          python3 -m venv "$RUNNER_TEMP/nlsql-gate"
          "$RUNNER_TEMP/nlsql-gate/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
          echo "$RUNNER_TEMP/nlsql-gate/bin" >>"$GITHUB_PATH"
        fi
    - name: Decide
      shell: bash
      # Inputs reach the script as variables, so that none of them is ever run as code.
      env:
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
        nlsql-gate "${flags[@]}" --system-version "$SYSTEM_VERSION" \
          --require-bundle --bundle "$OUTPUT/bundle" --write-unlabelled "$OUTPUT/todo.csv" \
          --junit "$OUTPUT/junit.xml" --markdown "$OUTPUT/report.md" || code=$?
        if [ "$code" -le 1 ]; then cat "$OUTPUT/report.md" >>"$GITHUB_STEP_SUMMARY"; fi
        exit "$code"
