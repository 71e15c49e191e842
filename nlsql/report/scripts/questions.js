// The question browser: a list, and the open question beside it.

/** What the list shows. Opening a question leaves it, and its scroll position, alone. */
const listed = { address: null, questions: [], open: null };

function listItem(question) {
  const [first] = question.answers;
  const suspicion = first.breaks ? "suspect on data unlike today's" : "suspect";
  const doubt = first.suspect ? suspicion : first.weakness && "weak";
  const facts = [question.id, first.cause ?? doubt, question.repeats ?? (question.answers.length === 1 && first.verdict)];
  return el(
    "a.item",
    { href: href({ question: question.id, rank: "" }), "data-id": question.id },
    sign(first.outcome),
    el("span.text", question.text ?? `Question ${question.id}`),
    el("small", facts.filter(Boolean).join(" · ")),
  );
}

function showList(found, open) {
  const address = href({ question: "", rank: "" });
  if (address !== listed.address) {
    const items = el("div");
    fill(byId("list"), items, lazily(items, found, listItem, Math.max(found.indexOf(open), 0))).scrollTop = 0;
  }
  Object.assign(listed, { address, questions: found, open });
  for (const item of byId("list").querySelectorAll(".item")) {
    item.ariaCurrent = item.dataset.id === open?.id ? "true" : null;
    if (item.ariaCurrent) keepInView(item, byId("list"));
  }
}

function keepInView(item, list) {
  const [inner, outer] = [item.getBoundingClientRect(), list.getBoundingClientRect()];
  list.scrollTop += Math.min(inner.top - outer.top, 0) + Math.max(inner.bottom - outer.bottom, 0);
}

function otherRuns(question, run) {
  const runs = report.runs.filter((other) => other.byId.has(question.id));
  const chip = (other) =>
    el(
      "a.chip",
      { href: href({ run: other.name, question: question.id, rank: "", change: "" }), "aria-current": other === run },
      sign(other.byId.get(question.id).answers[0].outcome),
      other.name,
    );
  return runs.length > 1 && el("nav.choices", { "aria-label": "This question in each run" }, runs.map(chip));
}

function otherCandidates(question, shown) {
  const chip = (answer) =>
    el(
      "a.chip",
      { href: href({ question: question.id, rank: answer.rank }), "aria-current": answer === shown },
      sign(answer.verdict ?? answer.outcome),
      question.repeats ? `repeat ${answer.rank}` : (answer.id ?? `rank ${answer.rank}`),
    );
  const answers = question.answers.toSorted((a, b) => a.rank - b.rank);
  return answers.length > 1 && el("nav.choices", { "aria-label": "Candidates, by verdict" }, answers.map(chip));
}

const neighbour = (step) => listed.questions[listed.questions.indexOf(listed.open) + step];

function pager() {
  const link = (step, text) =>
    neighbour(step) && el("a", { href: href({ question: neighbour(step).id, rank: "" }) }, text);
  const back = el("a.back", { href: href({ question: "", rank: "" }) }, "← All questions");
  return el("nav.pager", { "aria-label": "Other questions" }, back, link(-1, [el("kbd", "K"), " Previous"]), link(1, [el("kbd", "J"), " Next"]));
}

function showQuestions(run, state) {
  const found = showFilters(run, state);
  const named = run.byId.get(state.question);
  const question = named ?? found[0];
  document.body.classList.toggle("reading", Boolean(named));
  showList(found, question);
  if (!question) {
    fill(byId("detail"), el("p.empty", "No question passes these filters."));
    return;
  }
  const { answers } = question;
  const answer =
    answers.find(({ rank }) => String(rank) === state.rank) ??
    answers.find(({ verdict, severity }) => state.verdict && [verdict, severity].includes(state.verdict)) ??
    answers.find(({ verdict }) => state.change?.startsWith("failing:") && verdict !== "allowed") ??
    answers[0];
  fill(
    byId("detail"),
    pager(),
    questionHeading(question),
    otherRuns(question, run),
    otherCandidates(question, answer),
    answerBlocks(question, answer, run),
  ).scrollTop = 0;
  for (const chip of byId("detail").querySelectorAll(".chip[aria-current]")) keepInView(chip, chip.parentNode);
  // The link that led here may be gone, and the keyboard's place with it.
  if (document.activeElement === document.body) byId("detail").focus({ preventScroll: true });
}

function questionsKey(key, event) {
  const next = { j: neighbour(1), k: neighbour(-1) }[key];
  if (next) go({ question: next.id, rank: "" }, { inPlace: true });
  if (key === "/") {
    event.preventDefault();
    byId("filters").elements.search.focus();
  }
}
