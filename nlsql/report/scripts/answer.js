// One question, and one candidate beside the gold. The browser and the review both show these.

function questionHeading(question) {
  const facts = [`Question ${question.id}`, ...question.slices.map(([, value]) => value)];
  return el(
    "header.asked",
    el("p.byline", facts.join(" · ")),
    question.earlier && el("ol.earlier", { "aria-label": "Earlier questions" }, question.earlier.map((text) => el("li", el("b", "Earlier "), text))),
    question.text && el("h2", question.text),
    question.evidence && el("p.evidence", el("b", "Evidence "), question.evidence),
  );
}

/** `said` is what the line above has already told. */
function verdictLine(answer, said) {
  const why = [
    answer.severity,
    answer.reason !== said && answer.reason,
    answer.resultChanged && "its result has changed since it was labelled",
  ];
  const [note, by] = answer.note ?? [];
  return [badge(answer.verdict), el("span.quiet", why.filter(Boolean).join(", ")), note && el("blockquote", note, by ? el("cite", by) : null)];
}

function diagnosis(question, answer, run) {
  const tagLink = (tag) => {
    const address = `#questions?${new URLSearchParams({ run: run.name, tag })}`;
    return el(tag === answer.cause ? "a.chip.cause" : "a.chip", { href: address, title: report.meanings[tag] }, tag);
  };
  const tags = shared(answer.tags).toSorted((a, b) => (b === answer.cause) - (a === answer.cause));
  const doubts = [answer.weakness, answer.suspect && "suspect match: differs on other data"].filter(Boolean);
  const said = doubts.length ? doubts.join("; ") : shared(answer.summary);
  return el(
    "dl.diagnosis",
    question.expected && [el("dt", "Expected"), el("dd", question.expected)],
    answer.times && [el("dt", "Given in"), el("dd", answer.times)],
    [el("dt", "Outcome"), el("dd", badge(answer.outcome), el("span", said))],
    answer.verdict && [el("dt", "Verdict"), el("dd", verdictLine(answer, said))],
    answer.difference && [el("dt", "Differs"), el("dd", answer.difference)],
    answer.wouldAccept && [el("dt", "To allow"), el("dd", el("code", `accept: [${answer.wouldAccept.join(", ")}]`))],
    answer.reads && [el("dt", "Reads"), el("dd", answer.reads.join(" "))],
    answer.counterexample && [el("dt", "Probe"), el("dd", answer.counterexample.causes.join("; "))],
    answer.breaks && [el("dt", "Needs"), el("dd", `Data unlike today's, which breaks: ${answer.breaks.join("; ")}`)],
    tags.length > 0 && [el("dt", "Tags"), el("dd", tags.map(tagLink))],
  );
}

function prose({ does, hasText, text }) {
  if (!does && !hasText) return null;
  const words = text ? el("blockquote", text) : hasText && el("p.quiet", "Its words are left out of this report.");
  return el("section.prose", el("h3", `The reply ${does ?? "says"}`), words);
}

function sides(question, answer) {
  const [gold, pred] = [shared(answer.gold), shared(answer.pred)];
  const hasGold = Object.keys(gold).length > 0;
  const which = answer.golds === undefined ? "" : ` ${answer.goldNumber + 1} of ${shared(answer.golds).length}`;
  const place = question.repeats ? `repeat ${answer.rank}` : answer.rank > 1 && `rank ${answer.rank}`;
  const named = [place, answer.id].filter(Boolean).join(", ");
  const column = (role, title, side, other) =>
    el(
      `section.side.${role}`,
      el("h3", title),
      el("div", side.sql === undefined ? el("p.quiet", "No SQL.") : sqlBlock(side)),
      el("div", resultBlock(side, role, other.result !== undefined)),
    );
  if (!hasGold && Object.keys(pred).length === 0) {
    if (answer.does || answer.hasText) return null;
    if (question.hasNoGold) return el("p.candidate", "The reply is empty.");
    return answer.id && el("p.candidate", `Candidate at rank ${answer.rank}: `, el("b", answer.id));
  }
  return el(
    "div.sides",
    hasGold && column("gold", `Gold${which}`, gold, pred),
    answer.verdict
      ? column("pred", named ? `Candidate: ${named}` : "Candidate", pred, gold)
      : el("section.side.pred", el("h3", "Candidate"), el("p.quiet", "The system abstained.")),
  );
}

function otherGolds(answer) {
  if (answer.golds === undefined) return null;
  const others = shared(answer.golds).filter((_, at) => at !== answer.goldNumber);
  return el(
    "details",
    el("summary", `${counted(others.length, "other gold")}, which would count as well`),
    others.map((sql) => el("pre.plain", sql === null ? "Given as rows, with no SQL." : highlighted(sql))),
  );
}

function counterexample(answer) {
  if (!answer.suspect) return null;
  const title = el("h3", "Counterexample");
  if (!answer.counterexample) {
    const why = report.noRows ? "It is left out of this report." : "The snapshot does not hold one.";
    return el("section.counterexample", title, el("p.quiet", why));
  }
  const { causes, tables, gold, pred, replay } = answer.counterexample;
  const given = (subject, rows) =>
    el("div", el("h4", `${subject} ${counted(rows.length, "row")}`), rows.length > 0 && plainTable(null, rows));
  return el(
    "section.counterexample",
    title,
    el("p", "On the rows below, the two queries disagree. That does not show which of them is right."),
    el("ul", causes.map((cause) => el("li", cause))),
    el("div.tiles", given("The gold gives", gold), given("The candidate gives", pred)),
    el("div.tiles", tables.map(([name, columns, rows]) => el("div", el("h4", `Table ${name}`), plainTable(columns, rows)))),
    el("details", el("summary", "A script that replays it"), el("pre.plain", replay)),
  );
}

const answerBlocks = (question, answer, run) => [
  diagnosis(question, answer, run),
  prose(answer),
  sides(question, answer),
  otherGolds(answer),
  counterexample(answer),
];
