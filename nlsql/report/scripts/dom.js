// Builds the page from nodes and text. No string is ever parsed as markup.

const byId = (id) => document.getElementById(id);

const isPresent = (child) => child !== undefined && child !== null && child !== false;

/** `el("td.n", {title}, "text", [nodes])`. The attributes are optional; absent children are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return node;
}

const number = new Intl.NumberFormat("en-US").format;
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** A sign for each outcome and verdict, so that none is told by its colour alone. */
const SIGNS = {
  match: "✓", mismatch: "✕", pred_error: "!", pred_timeout: "T",
  no_answer: "–", gold_error: "G", undecided: "?",
  allowed: "✓", rejected: "✕", no_data: "–", unlabelled: "?",
};

const sign = (kind) => el(`span.sign.${kind}`, { role: "img", "aria-label": kind }, SIGNS[kind]);

function badge(kind, text = kind) {
  const shown = sign(kind);
  shown.ariaHidden = "true";
  return el("span.badge", shown, text);
}

const BATCH = 80;

/** Appends a batch of `items` to `parent`, and returns a button that adds more when it comes into view. */
function lazily(parent, items, render, atLeast = 0) {
  const more = el("button.more", { type: "button" });
  let shown = 0;
  const extend = (size) => {
    parent.append(...items.slice(shown, shown + size).map(render));
    shown += size;
    more.hidden = shown >= items.length;
    more.textContent = `${number(items.length - shown)} more`;
  };
  extend(atLeast + BATCH);
  more.addEventListener("click", () => extend(BATCH));
  new IntersectionObserver((entries) => entries.at(-1).isIntersecting && extend(BATCH)).observe(more);
  return more;
}

/** The letter or the named key that was pressed outside a field, whatever the keyboard's alphabet. */
function shortcut(event) {
  const isTyping = event.target.matches("select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return null;
  if (!/^[ -~]+$/.test(event.key)) return event.code.replace("Key", "").toLowerCase();
  return event.key.length === 1 ? event.key.toLowerCase() : event.key;
}
