// Chooses a run's questions. Each filter is one entry: the keys that a question has under it.

const FILTERS = {
  outcome: ({ answers: [first], flaky }) => [
    first.outcome !== "match" && "lost",
    first.outcome,
    first.weakness && "weak",
    first.suspect && "suspect",
    flaky && "flaky",
  ],
  tag: ({ answers: [first] }) => [...shared(first.tags), first.cause && `cause:${first.cause}`],
  slice: ({ slices }) => slices.map((slice) => slice.join(":")),
  verdict: ({ answers }) =>
    answers.flatMap(({ verdict, severity }) => [verdict, severity === "critical" && severity]),
  change: ({ id }, run) => run.changes.map(([key, ids]) => ids.has(id) && key),
};

const GROUP_TITLES = {
  cause: "main cause",
  fixed: "fixed, against",
  broken: "broken, against",
  failing: "new failure since",
  passing: "now allowed since",
  added: "added since",
  removed: "removed in",
};

/** A question's keys under each filter, and its text, worked out once. */
function indexed(question, run) {
  if (!question.keys) {
    const keys = Object.entries(FILTERS).map(([name, of]) => [name, new Set(of(question, run).filter(Boolean))]);
    const sql = (side) => shared(shared(side).sql);
    const queries = question.answers.flatMap((answer) => [answer.id, answer.text, sql(answer.gold), sql(answer.pred)]);
    question.keys = Object.fromEntries(keys);
    question.words = [question.id, question.text, question.evidence, ...queries].join("\n").toLowerCase();
  }
  return question;
}

/** The questions that pass every filter but `except`. */
function filtered(run, state, except) {
  const words = (state.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const active = Object.keys(FILTERS).filter((name) => state[name] && name !== except);
  const found = run.questions.filter((question) => {
    const { keys, words: text } = indexed(question, run);
    return active.every((name) => keys[name].has(state[name])) && words.every((word) => text.includes(word));
  });
  const isNamed = (question) => question.id === state.search?.trim();
  const isLast = (question) => state.outcome === "suspect" && Boolean(question.answers[0].breaks);
  return found.sort((a, b) => isNamed(b) - isNamed(a) || isLast(a) - isLast(b));
}

/** Each option says how many questions it would leave. */
function fillOptions(select, run, state) {
  const { name } = select;
  const counts = new Map(state[name] ? [[state[name], 0]] : []);
  for (const question of filtered(run, state, name)) {
    for (const key of question.keys[name]) counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  const groups = new Map();
  for (const [key, count] of [...counts].sort((a, b) => b[1] - a[1])) {
    const [, group = "", value] = key.match(/^(?:([^:]*):)?([^]*)$/);
    const title = key === state[name] && group in GROUP_TITLES ? `${GROUP_TITLES[group]} ${value}` : value;
    if (!groups.has(group)) groups.set(group, []);
    groups.get(group).push(el("option", { value: key }, `${title} (${number(count)})`));
  }
  const grouped = [...groups].map(([group, options]) =>
    group ? el("optgroup", { label: GROUP_TITLES[group] ?? group }, options) : options,
  );
  fill(select, el("option", { value: "" }, "any"), grouped).value = state[name] ?? "";
  select.classList.toggle("active", Boolean(state[name]));
}

/** Shows the state in the filters, and returns the questions that pass them. */
function showFilters(run, state) {
  const { search } = byId("filters").elements;
  if (search.value !== (state.search ?? "")) search.value = state.search ?? "";
  for (const select of byId("filters").querySelectorAll("select")) fillOptions(select, run, state);
  const found = filtered(run, state);
  byId("found").value = `${number(found.length)} of ${counted(run.questions.length, "question")}`;
  const names = ["search", ...Object.keys(FILTERS)];
  byId("clear").hidden = !names.some((name) => state[name]);
  byId("clear").href = href(Object.fromEntries(names.map((name) => [name, ""])));
  return found;
}

function setUpFilters() {
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("filters").addEventListener("input", ({ target }) =>
    go({ [target.name]: target.value, question: "", rank: "" }, { inPlace: target.name === "search" }),
  );
}
