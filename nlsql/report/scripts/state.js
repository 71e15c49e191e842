// The report's data, the state in the URL, and what the browser keeps between visits.

/** As `payload.py` writes it. */
let report;

const shared = (index) => report.shared[index];

async function loadReport() {
  const packed = atob(byId("data").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  report = await new Response(stream).json();
  for (const run of report.runs) {
    run.questions = run.questions.map(([asked, ...answers]) => ({
      ...shared(asked),
      answers: answers.map(shared),
    }));
    run.byId = new Map(run.questions.map((question) => [question.id, question]));
    run.changes = run.changes.map(([key, ids]) => [key, new Set(ids)]);
  }
}

/** `#questions?run=new&outcome=lost` is `{view: "questions", run: "new", outcome: "lost"}`. */
function readState() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query.join("?"))), view };
}

const currentRun = (state) => report.runs.find((run) => run.name === state.run) ?? report.runs.at(-1);

/** The address of today's state with `changes`. An empty value removes its key. */
function href(changes) {
  const { view, ...rest } = { ...readState(), ...changes };
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value)).toString();
  return `#${view || "overview"}${query && "?"}${query}`;
}

/** Moves to the state with `changes`. `inPlace` adds no step for the back button. */
function go(changes, { inPlace = false } = {}) {
  try {
    history[inPlace ? "replaceState" : "pushState"](null, "", href(changes));
  } catch {
    location.hash = href(changes); // A sandboxed frame has no history of its own.
  }
  render();
}

/** localStorage, or this page's memory where that is forbidden or full. */
const storage = {
  unsaved: new Map(),

  get(key) {
    if (this.unsaved.has(key)) return this.unsaved.get(key);
    try {
      return JSON.parse(localStorage.getItem(`nlsql:${key}`));
    } catch {
      return null;
    }
  },

  set(key, value) {
    try {
      if (value === null) localStorage.removeItem(`nlsql:${key}`);
      else localStorage.setItem(`nlsql:${key}`, JSON.stringify(value));
      this.unsaved.delete(key);
    } catch {
      this.unsaved.set(key, value);
    }
  },
};
