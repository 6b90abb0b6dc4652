// @ts-check
// Building blocks. Names and record data come from users, so they enter the page only as text.

/** @typedef {Node | string} Content */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} name */
export const host = (name) => name.replace(/(.)\.$/, "$1");
/** @param {number} value */
export const rounded = (value) => Math.round(value).toLocaleString("en");
/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${rounded(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(tag: string, className: string, ...children: Content[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {Content} content */
export const cell = (content, className = "") => element("td", className, content);

/** One line for each entry that is not empty. @param {(Content | Content[] | null | false)[]} entries */
export const linesCell = (entries) =>
  element("td", "lines", ...entries.flatMap((entry) => (entry ? [element("div", "", ...[entry].flat())] : [])));

/** The unit shows where the table has no heading. @param {string} text @param {string} unit */
export function numberCell(text, unit) {
  const made = cell(text, "number");
  made.dataset.unit = unit;
  return made;
}

/** Any other word is bad, so that no failure goes without a colour. */
const TONES = {
  good: ["ready", "synced", "signed", "working", "complete", "NOERROR"],
  warn: ["loading", "off", "warning", "slow", "stale", "fault", "NXDOMAIN", "NODATA", "TRUNCATED", "PENDING"],
  quiet: ["absent", "presigned", "untried", "forwarded", "cached", "FORWARDED", "REFERRAL"],
};

/** @param {string} word */
export function badge(word) {
  const [tone] = Object.entries(TONES).find(([, words]) => words.includes(word)) ?? ["bad"];
  return element("span", `badge ${tone}`, word);
}

/** How long ago a time was. It keeps itself current, through `updateAges`. @param {string} dateTime */
export function age(dateTime) {
  const title = new Date(dateTime).toLocaleString();
  return Object.assign(element("time", "", elapsed(dateTime)), { dateTime, title });
}

export function updateAges() {
  document.querySelectorAll("time").forEach((time) => (time.textContent = elapsed(time.dateTime)));
}

/** @param {string} since */
function elapsed(since) {
  const seconds = Math.max(0, (Date.now() - Date.parse(since)) / 1000);
  if (seconds < 100) return `${Math.floor(seconds)} s`;
  if (seconds < 6000) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** The address of a view. @param {string} view @param {Record<string, string>} query */
export function address(view, query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#${view}${text && "?"}${text}`;
}

/** @type {(href: string, className: string, ...children: Content[]) => HTMLElement} */
export const link = (href, className, ...children) =>
  Object.assign(element("a", className, ...children), { href });

/** A name that breaks only after a dot. @param {string} name */
export const breakable = (name) =>
  host(name).split(/(?<=\.)/).flatMap((label) => [label, document.createElement("wbr")]);

/** A name that leads to its explanation. @param {string} name */
export function nameLink(name, type = "A") {
  // Without its final dot, a name such as a/b or 10.0.0.1 would be read as a URL or an address.
  const asked = /[/?#:]|\.\d+\.?$/.test(name) ? `${host(name)}.` : host(name);
  return link(address("explain", { name: asked, type }), "name", ...breakable(name));
}

/**
 * Shows one child for each item. A child whose item is unchanged stays as it is, so that the
 * selection and the focus survive.
 * @template T
 * @param {string} id @param {T[]} items @param {(item: T) => HTMLElement} make
 */
export function fill(id, items, make) {
  const parent = byId(id);
  const keyed = new Map(items.map((item) => [JSON.stringify(item), item]));
  /** @type {Map<string, HTMLElement>} */
  const kept = new Map();
  for (const child of /** @type {HTMLElement[]} */ (Array.from(parent.children))) {
    const key = child.dataset.key ?? "";
    if (keyed.has(key)) kept.set(key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const [key, item] of keyed) {
    const child = kept.get(key) ?? make(item);
    child.dataset.key = key;
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * The same for a table's rows.
 * @template T
 * @param {string} id @param {T[]} items @param {string} empty @param {(item: T) => Node[]} cells
 */
export function fillRows(id, items, empty, cells) {
  if (items.length > 0) return fill(id, items, (item) => element("tr", "", ...cells(item)));
  const colSpan = byId(id).parentElement?.querySelectorAll("col").length;
  fill(id, [empty], (text) => element("tr", "", Object.assign(cell(text, "quiet"), { colSpan })));
}
