// A reviewer's labels: kept under each pair's own key, and written as CSV.

/** Each open decision of these runs, in the gate's order: a pair, and the `others` that have its result. */
function queueOf(runs) {
  const [queue, taken] = [[], new Set()];
  for (const run of runs) {
    for (const [at, candidate, decision] of run.queue) {
      const { labels, others } = shared(decision);
      const own = labels.filter(({ key }) => !taken.has(key));
      if (!own.length) continue;
      for (const { key } of own) taken.add(key);
      const question = run.questions[at];
      queue.push({ key: own[0].key, labels: own, others, run, question, answer: question.answers[candidate] });
    }
  }
  return queue;
}

/** A pair's work: `note`, and `given`, its verdicts so far, of which the last holds. */
const workOn = (pair) => ({ note: "", given: [], ...storage.get(`label:${pair.key}`) });

const labelOf = (pair) => workOn(pair).given.at(-1);

function changeWork(pair, change) {
  const work = workOn(pair);
  change(work);
  for (const { key } of pair.labels) storage.set(`label:${key}`, work.note || work.given.length ? work : null);
}

let lastTime = 0;

function giveLabel(pair, verdict, severity, accept) {
  // Undo goes by time, so no two labels may share one.
  lastTime = Math.max(Date.now(), lastTime + 1);
  changeWork(pair, ({ given }) => given.push({ verdict, severity, accept, by: storage.get("reviewer"), time: lastTime }));
}

function latestLabelled(pairs) {
  const timed = pairs.map((pair) => [labelOf(pair)?.time ?? 0, pair]);
  return timed.reduce((a, b) => (b[0] > a[0] ? b : a), [0, null])[1];
}

/** As `spreadsheet` in `escape.py`, for the two cells that are typed here. */
const unlikeFormula = (text) => (/^(['\s]*[=+\-@]|'*[\t\r])/.test(text) ? `'${text}` : text);

const csvCell = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function labelsCsv(pairs) {
  const rows = pairs.flatMap(({ labels }) => labels).filter(labelOf).map((pair) => {
    const { verdict, severity, accept, by, time } = labelOf(pair);
    const cells = {
      ...pair.cells,
      verdict,
      severity,
      accept,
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
