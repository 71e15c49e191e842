// A reviewer's labels: kept under each pair's own key, and written as CSV.

/** Each distinct unlabelled pair of these runs, in the gate's order. */
function queueOf(runs) {
  const queue = new Map();
  for (const run of runs) {
    for (const [at, candidate, label] of run.queue) {
      const { key, cells } = shared(label);
      const question = run.questions[at];
      if (!queue.has(key)) queue.set(key, { key, cells, run, question, answer: question.answers[candidate] });
    }
  }
  return [...queue.values()];
}

/** A pair's work: `note`, and `given`, its verdicts so far, of which the last holds. */
const workOn = (pair) => ({ note: "", given: [], ...storage.get(`label:${pair.key}`) });

const labelOf = (pair) => workOn(pair).given.at(-1);

function changeWork(pair, change) {
  const work = workOn(pair);
  change(work);
  storage.set(`label:${pair.key}`, work.note || work.given.length ? work : null);
}

let lastTime = 0;

function giveLabel(pair, verdict, severity) {
  // Undo goes by time, so no two labels may share one.
  lastTime = Math.max(Date.now(), lastTime + 1);
  changeWork(pair, ({ given }) => given.push({ verdict, severity, by: storage.get("reviewer"), time: lastTime }));
}

function latestLabelled(pairs) {
  const timed = pairs.map((pair) => [labelOf(pair)?.time ?? 0, pair]);
  return timed.reduce((a, b) => (b[0] > a[0] ? b : a), [0, null])[1];
}

/** As `spreadsheet` in `escape.py`, for the two cells that are typed here. */
const unlikeFormula = (text) => (/^(['\s]*[=+\-@]|'*[\t\r])/.test(text) ? `'${text}` : text);

const csvCell = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function labelsCsv(pairs) {
  const rows = pairs.filter(labelOf).map((pair) => {
    const { verdict, severity, by, time } = labelOf(pair);
    const cells = {
      ...pair.cells,
      verdict,
      severity,
      note: unlikeFormula(workOn(pair).note.trim()),
      labelled_by: unlikeFormula((by || storage.get("reviewer") || "").trim()),
      labelled_at: new Date(time).toISOString().replace(/\.\d+Z$/, "+00:00"),
    };
    return Object.keys(report.columns).map((column) => cells[column] ?? "");
  });
  const lines = [Object.values(report.columns), ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`);
  // Without the byte-order mark, Excel takes UTF-8 for its own code page.
  return `\ufeff${lines.join("")}`;
}

const LABELS_FILE = "reviewed-labels.csv";

function downloadLabels() {
  const address = URL.createObjectURL(new Blob([labelsCsv(queueOf(report.runs))], { type: "text/csv" }));
  el("a", { href: address, download: LABELS_FILE }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
