// The review: one unlabelled pair at a time, by keyboard. The keys are those of `nlsql label`.

const VERDICT_KEYS = {
  a: ["allowed", ""],
  y: ["allowed", ""],
  r: ["rejected", "noncritical"],
  c: ["rejected", "critical"],
  n: ["no_data", ""],
};

/** `at` is the open pair's place in `queue`; past the end, the summary shows. */
const desk = { queue: [], at: 0 };

/** The first open pair from `start` on, and then from the beginning. */
function nextOpen(start) {
  const isOpen = (pair) => !labelOf(pair);
  const later = desk.queue.findIndex((pair, at) => at >= start && isOpen(pair));
  const found = later >= 0 ? later : desk.queue.findIndex(isOpen);
  return found >= 0 ? found : desk.queue.length;
}

function summary(left) {
  if (!desk.queue.length) return el("div.empty", el("h2", "Nothing to review"), el("p", "Every pair has a verdict."));
  return el(
    "div.empty",
    el("h2", left ? `${counted(left, "pair")} skipped` : "Every pair is labelled"),
    el("p", "Download the labels, and give them to the gate beside any that you have:"),
    el("pre.plain", `nlsql-gate --responses SNAPSHOT --labels ${LABELS_FILE}`),
    left > 0 && el("p", el("a", { href: href({ pair: nextOpen(0) + 1 }) }, "Go to the first skipped pair")),
  );
}

function pairBlocks(pair) {
  const label = labelOf(pair);
  const given = label && badge(label.verdict, `Your label: ${[label.verdict, label.severity].filter(Boolean).join(", ")}`);
  return [
    el("p.place", `Pair ${number(desk.at + 1)} of ${number(desk.queue.length)} · ${pair.run.name}`, given),
    questionHeading(pair.question),
    answerBlocks(pair.question, pair.answer, pair.run),
    pair.others.length > 0 &&
      el(
        "section.alike",
        el("h3", `The same result, and so the same answer, for ${counted(pair.others.length, "other")}`),
        pair.others.map((sql) => el("pre.plain", highlighted(sql))),
      ),
  ];
}

function showReview(run, state) {
  const queue = (desk.queue = queueOf(state.all ? report.runs : [run]));
  const asked = Number.parseInt(state.pair, 10) - 1;
  desk.at = asked >= 0 ? Math.min(asked, queue.length) : nextOpen(0);
  const pair = queue[desk.at];
  const done = queue.filter(labelOf).length;
  byId("progress").value = `${number(done)} of ${number(queue.length)} labelled`;
  Object.assign(byId("meter"), { max: queue.length || 1, value: done });
  byId("every-run").checked = Boolean(state.all);
  byId("reviewer").value = storage.get("reviewer") ?? "";
  byId("unsaved").hidden = ![...storage.unsaved.keys()].some((key) => key.startsWith("label:"));
  Object.assign(byId("note"), { value: pair ? workOn(pair).note : "", disabled: !pair });
  byId("keys").hidden = !queue.length;
  const label = pair && labelOf(pair);
  const usable = { y: Boolean(pair?.answer.wouldAccept), u: done, k: desk.at, d: queueOf(report.runs).some(labelOf) };
  for (const button of byId("review").querySelectorAll("[data-key]")) {
    const { key } = button.dataset;
    button.disabled = !(usable[key] ?? pair);
    const [verdict, severity] = VERDICT_KEYS[key] ?? [];
    if (verdict) {
      button.ariaPressed = label?.verdict === verdict && label?.severity === severity && Boolean(label?.accept) === (key === "y");
    }
  }
  fill(byId("pair"), pair ? pairBlocks(pair) : summary(queue.length - done));
}

function reviewKey(key, event) {
  const pair = desk.queue[desk.at];
  const moveTo = (at) => go({ pair: Math.max(0, Math.min(at, desk.queue.length)) + 1 }, { inPlace: true });
  if (["s", "j", "ArrowRight"].includes(key)) moveTo(desk.at + 1);
  if (["k", "ArrowLeft"].includes(key)) moveTo(desk.at - 1);
  // A key that is held down must not label pairs that nobody has seen.
  if (event.repeat) return;
  if (Object.hasOwn(VERDICT_KEYS, key) && pair) {
    if (key === "y" && !pair.answer.wouldAccept) return;
    giveLabel(pair, ...VERDICT_KEYS[key], key === "y" ? pair.answer.wouldAccept.join(";") : undefined);
    moveTo(nextOpen(desk.at));
  } else if (key === "u") {
    const latest = latestLabelled(desk.queue);
    if (!latest) return;
    changeWork(latest, ({ given }) => given.pop());
    moveTo(desk.queue.indexOf(latest));
  } else if (key === "t") {
    event.preventDefault();
    byId("note").focus();
  } else if (key === "d") {
    downloadLabels();
  }
}

function setUpReview() {
  for (const button of byId("review").querySelectorAll("[data-key]")) {
    button.addEventListener("click", (event) => {
      // No label for an unseen pair: by a double click, a held Enter, or Space that was meant to scroll.
      if (event.detail > 0) button.blur();
      if (event.detail < 2 || !Object.hasOwn(VERDICT_KEYS, button.dataset.key)) reviewKey(button.dataset.key, event);
    });
    button.addEventListener("keydown", (event) => {
      if (event.repeat && event.key === "Enter") event.preventDefault();
    });
  }
  byId("note").addEventListener("input", ({ target }) =>
    changeWork(desk.queue[desk.at], (work) => (work.note = target.value)),
  );
  byId("reviewer").addEventListener("input", ({ target }) => storage.set("reviewer", target.value));
  for (const field of [byId("note"), byId("reviewer")]) {
    field.addEventListener("keydown", ({ key, isComposing }) => {
      if (["Enter", "Escape"].includes(key) && !isComposing) field.blur();
    });
  }
  byId("every-run").addEventListener("input", ({ target }) => go({ all: target.checked && "1", pair: "" }));
}
