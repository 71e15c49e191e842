// Questions by runs: the full grid, and the overview's small one.

function showGrid(run, state) {
  const found = showFilters(run, state);
  const { runs } = report;
  const outcomeCell = (question, other) => {
    if (!other.byId.has(question.id)) return el("td", { title: `${other.name} does not have it` });
    const [{ outcome, cause }] = other.byId.get(question.id).answers;
    const address = href({ view: "questions", run: other.name, question: question.id, rank: "", change: "" });
    const title = [other.name, outcome, cause !== outcome && cause].filter(Boolean).join(" · ");
    return el(other === run ? "td.current" : "td", el("a", { href: address, title }, sign(outcome)));
  };
  const row = (question) => {
    const address = href({ view: "questions", question: question.id, rank: "" });
    const title = el("a", { href: address }, el("small", question.id), el("span", question.text));
    return el("tr", el("th", { scope: "row" }, title), runs.map((other) => outcomeCell(question, other)));
  };
  const name = (other) => {
    const link = el("a", { href: href({ run: other.name, change: "" }), title: other.name }, other.name);
    return el(other === run ? "th.current" : "th", { scope: "col" }, link);
  };
  const outcomes = new Set(runs.flatMap((other) => other.questions.map(({ answers }) => answers[0].outcome)));
  const apart = runs.filter((other) => other.group !== run.group).length;
  const body = el("tbody");
  fill(
    byId("grid"),
    el(
      "p.legend",
      Object.keys(SIGNS).filter((kind) => outcomes.has(kind)).map((kind) => badge(kind)),
      el("span", `The filters apply to ${run.name}.`),
      apart > 0 && el("span", `With other questions, gold or data, and lined up by id: ${counted(apart, "run")}.`),
    ),
    el("div.sheet", el("table", el("thead", el("tr", el("td"), runs.map(name))), body), lazily(body, found, row)),
  );
}

function setUpMaps() {
  for (const map of document.querySelectorAll(".map")) {
    const ids = JSON.parse(map.dataset.questions);
    for (const strip of map.querySelectorAll("svg")) {
      const run = strip.closest("tr").querySelector("[data-name]").dataset.name;
      const under = ({ clientX }) => {
        const { left, width } = strip.getBoundingClientRect();
        return ids[Math.floor(((clientX - left) / width) * ids.length)] ?? ids[0];
      };
      strip.addEventListener("pointermove", (event) => fill(strip.firstChild, `Question ${under(event)}`));
      strip.addEventListener("click", (event) => {
        location.hash = `#questions?${new URLSearchParams({ run, question: under(event) })}`;
      });
    }
  }
}
