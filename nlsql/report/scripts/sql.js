// Colours a query. Its lines, and which of them differ, come from the structure diff.

const KEYWORDS = new Set(
  `all and as asc between by case cast cross desc distinct else end except exists filter from full
  group having in inner intersect is join left like limit natural not null nulls offset on or order
  outer over partition recursive right select then union using when where window with`.split(/\s+/),
);

const TOKEN = /('(?:[^']|'')*'?)|"[^"]*"?|`[^`]*`?|(\d[\w.]*)|([\p{L}_][\p{L}\d_$]*)(?=(\s*\()?)|[^]/gu;

function highlighted(text) {
  const parts = [];
  for (const [token, string, digits, word, bracket] of text.matchAll(TOKEN)) {
    const isKeyword = word && KEYWORDS.has(word.toLowerCase());
    const kind = string || digits ? "literal" : isKeyword ? "keyword" : bracket && "function";
    if (kind) parts.push(el(`span.${kind}`, token));
    else if (typeof parts.at(-1) === "string") parts[parts.length - 1] += token;
    else parts.push(token);
  }
  return parts;
}

function sqlBlock(side) {
  const line = ([indent, text, isMarked]) => {
    const node = el(isMarked ? "mark.line" : "span.line", highlighted(text), "\n");
    node.style.setProperty("--indent", indent);
    return node;
  };
  return [
    side.lines !== undefined && el("pre.sql", shared(side.lines).map(line)),
    el("details.written", el("summary", "As written"), el("pre", shared(side.sql))),
  ];
}
