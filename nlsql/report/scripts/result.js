// Shows a result's rows, with the marks that the comparator gave them.

const MARKS = {
  absent: { gold: ["−", "only in the gold"], pred: ["+", "not in the gold"] },
  repeated: { gold: ["×", "repeated more in the gold"], pred: ["×", "repeated more than in the gold"] },
  moved: { gold: ["↕", "in another place"], pred: ["↕", "in another place"] },
  changed: { gold: ["≠", "has other values"], pred: ["≠", "has other values"] },
};

function markSign(mark, role) {
  if (!mark) return null;
  const [symbol, meaning] = MARKS[mark][role];
  return el("abbr", { title: meaning }, symbol);
}

function cell(text, isChanged = false) {
  return el(text === "NULL" ? "td.null" : "td", isChanged ? el("mark", text) : text);
}

function rowsTable(head, body) {
  const table = el("table.rows", head && el("thead", el("tr", head)), el("tbody", body));
  return el("div.scroller", { tabindex: 0 }, table);
}

const plainTable = (names, rows) =>
  rowsTable(names?.map((name) => el("th", name)), rows.map((row) => el("tr", row.map((text) => cell(text)))));

function resultTable({ names, columns, rows }, role) {
  const head = columns.map((mark, at) =>
    el(mark ? "th.marked" : "th", markSign(mark, role), names[at] ?? `column ${at + 1}`),
  );
  const body = rows.map(([position, cells, mark, changed], at) => {
    const skipped = position - (rows[at - 1]?.[0] ?? 0) - 1;
    const values = shared(cells).map((text, column) => {
      const node = cell(text, changed.includes(column));
      node.classList.toggle("unpaired", columns[column] === "absent");
      return node;
    });
    return [
      skipped > 0 && el("tr.gap", el("td", { colspan: columns.length + 1 }, `⋯ ${counted(skipped, "row")}`)),
      el(mark ? "tr.marked" : "tr", el("th", { scope: "row" }, markSign(mark, role), number(position)), values),
    ];
  });
  return rowsTable([el("td"), head], body);
}

function resultNotes({ count, kept, marked, columns, rows }, role, hasCounterpart) {
  const used = new Set([...rows.map((row) => row[2]), ...columns].filter(Boolean));
  const notes = [...used].map((mark) => MARKS[mark][role].join(" "));
  if (report.noRows) return count ? ["Values are left out of this report."] : [];
  if (rows.length < kept) notes.push(`${number(rows.length)} shown${marked ? ", differing rows first" : ""}`);
  if (kept < count) notes.push(`the snapshot keeps ${kept ? `only the first ${number(kept)}` : "no values"}`);
  if (kept && marked === null && hasCounterpart) notes.push("not marked, since the other result is not whole");
  return notes;
}

function resultBlock(side, role, hasCounterpart) {
  if (side.failed) {
    return [el("h4", "Failed"), el("pre.error", side.error ?? "The message is left out of this report.")];
  }
  if (side.result === undefined) return side.sql !== undefined && el("p.quiet", "Not executed.");
  const result = shared(side.result);
  const some = result.kept < result.count ? "at least " : "";
  const differing = `, ${some}${number(result.marked ?? 0)} ${result.marked === 1 ? "differs" : "differ"}`;
  return [
    el("h4", counted(result.count, "row"), result.marked ? differing : null),
    result.rows.length > 0 && resultTable(result, role),
    el("p.legend", resultNotes(result, role, hasCounterpart).join(" · ")),
  ];
}
