// Building elements. Strings always become text nodes, so nothing is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

// Children that are false, null, undefined or "" are left out.
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const button = (label, onclick, properties = {}) =>
  el("button", { type: "button", onclick: () => onclick(), ...properties }, label);

export const badge = (text, kind = "") => el("span", { className: `badge ${kind}` }, text);

const opened = new Set();

// A <details> that stays open when it is drawn again.
export function disclosure(id, label, ...body) {
  const ontoggle = ({ target }) => (target.open ? opened.add(id) : opened.delete(id));
  return el("details", { open: opened.has(id), ontoggle }, el("summary", {}, label), ...body);
}

// Makes `list` show `items`, which are plain data with an `id`. Only an item whose data has
// changed is built again, and the focus stays with its item.
export function drawList(list, items, build) {
  const focused = document.activeElement;
  const before = new Map([...list.children].map((row) => [row.id, row]));
  const focusedId = [...before.values()].find((row) => row.contains(focused))?.id;
  const rows = items.map((item) => {
    const [row, data] = [before.get(item.id), JSON.stringify(item)];
    return row?.data === data ? row : Object.assign(build(item), { id: item.id, data });
  });
  const kept = new Set(rows);
  for (const row of before.values()) if (!kept.has(row)) row.remove();
  let next = list.firstChild;
  for (const row of rows) {
    if (row === next) next = row.nextSibling;
    else list.insertBefore(row, next);
  }
  if (!focusedId || document.activeElement === focused) return;
  const editor = focused.closest(".editor") && editorOf(focusedId);
  (editor ?? byId(focusedId))?.focus({ preventScroll: true });
}

const editorOf = (id) => byId(id)?.querySelector(".editor :is(input, textarea)");

export function focusRow(id) {
  byId(id)?.focus({ preventScroll: true });
  byId(id)?.scrollIntoView({ block: "nearest" });
}

// Focuses the row's editor or, if none is open, the row.
export function focusEditor(id) {
  focusRow(id);
  editorOf(id)?.focus();
}

// The first click of a double click often puts another button under the pointer.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

export const number = (n) => n.toLocaleString("en");

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const when = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const day = (time) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
