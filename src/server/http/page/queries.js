// @ts-check
// The list of recent queries. It follows the server, but not while someone aims at a row.

import { badge, breakable, byId, cell, element, fillRows, nameLink, rounded } from "./dom.js";
import { Refusal, get } from "./server.js";

/** @import {Query} from "./server.js" */

/** As many as the server keeps. */
const KEPT = 4096;
const SHOWN = 100;
const FETCH_SECONDS = 10;
/** A pointer that has not moved for this long aims at nothing. */
const AIM_MS = 3000;

/** The oldest first. @type {Query[]} */
let all = [];
/** What `all` was when the rows last moved. @type {Query[]} */
let listed = [];
/** The start of the server that counted their ids. */
let started = "";
let whyNone = "";
let isFetching = false;
let isPaused = false;
let aimedAt = -Infinity;
/** A finger gives no warning before it taps, so for one the rows move only when asked to. */
let isTouch = matchMedia("(pointer: coarse)").matches;
let filter = { words: "", failed: false };

/** Fetches what is new, and the queries that were still waiting. @param {string} serverStarted */
export async function fetchQueries(serverStarted) {
  if (isFetching) return;
  isFetching = true;
  const known = serverStarted === started ? all : [];
  const pending = known.find((query) => query.code === "PENDING");
  const after = pending ? pending.id - 1 : (known.at(-1)?.id ?? 0);
  try {
    /** @type {Query[]} */
    const news = await get("queries", { after: String(after) }, FETCH_SECONDS);
    // A row that is held shares its object, and so gets its result too.
    const open = new Map(known.filter(({ id }) => id > after).map((query) => [query.id, query]));
    const merged = news.map((query) => Object.assign(open.get(query.id) ?? {}, query));
    all = [...known.filter(({ id }) => id <= after), ...merged].slice(-KEPT);
    [started, whyNone] = [serverStarted, "None yet."];
  } catch (error) {
    if (error instanceof Refusal) [all, listed, whyNone] = [[], [], `Off: ${error.message}`];
  }
  isFetching = false;
  show();
}

/** @param {string} words @param {boolean} failed */
export function filterQueries(words, failed) {
  const isNew = words !== filter.words || failed !== filter.failed;
  filter = { words, failed };
  if (isNew && !isPaused) listed = all;
  show();
}

/** @param {Query} query */
const hasFailed = ({ code }) => code !== "NOERROR" && code !== "PENDING";

/** A word is a part of the name or client, or the start of anything else. @param {Query[]} queries */
function matching(queries) {
  const words = filter.words.toLowerCase().split(/\s+/).filter(Boolean);
  return queries.filter((query) => {
    const { client, transport, name, type, code, kind, remark, origin } = query;
    const labels = [transport, type, remark ?? code, origin, kind === "query" ? "" : kind];
    if (hasFailed(query)) labels.push("error", "failed");
    /** @param {string} word */
    const has = (word) =>
      `${name}. ${client}`.includes(word) || labels.some((label) => label.toLowerCase().startsWith(word));
    return (hasFailed(query) || !filter.failed) && words.every(has);
  });
}

function whyHeld() {
  if (isPaused) return "paused";
  if (matching(listed).length === 0) return "";
  if (byId("query-rows").matches(":focus-within")) return "held while a row has the focus";
  if (isTouch) return "held so that you can tap one";
  return performance.now() - aimedAt < AIM_MS ? "held while you point at them" : "";
}

function show() {
  const why = whyHeld();
  if (!why) listed = all;
  const [found, seen] = [matching(listed), new Set(listed)];
  const newer = matching(all.filter((query) => !seen.has(query))).length;
  const part = found.length > SHOWN ? `last ${SHOWN} of ${rounded(found.length)}` : "";
  byId("query-count").textContent = part;
  // A screen reader would announce even the same text again.
  if (byId("held").textContent !== why) byId("held").textContent = why;
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
  Object.assign(byId("newer"), { disabled: newer === 0, textContent: `Show ${rounded(newer)} newer` });
  const empty = listed.length > 0 ? `None of the last ${rounded(listed.length)} matches.` : whyNone;
  fillRows("query-rows", found.slice(-SHOWN).reverse(), empty, cells);
}

/** @param {Query} query */
function cells({ time, client, transport, name, type, code, kind, remark, origin }) {
  const isPlain = kind === "query";
  const otherKind = kind === "chaos" ? `CH ${type}` : kind.toUpperCase();
  return [
    cell(new Date(time).toLocaleTimeString()),
    cell(`${client} ${transport}`),
    // Only a plain query is answered by the rules that an explanation tells.
    cell(isPlain ? nameLink(name, type) : element("span", "name", ...breakable(name))),
    cell(isPlain || kind === "transfer" ? type : otherKind),
    cell(badge(remark ?? code)),
    cell(origin === "own" ? "" : badge(origin)),
  ];
}

byId("pause").onclick = () => {
  isPaused = !isPaused;
  if (!isPaused) listed = all;
  show();
};
byId("newer").onclick = () => {
  listed = all;
  show();
};
addEventListener("pointerdown", ({ pointerType }) => (isTouch = pointerType === "touch"));
byId("query-rows").onpointermove = () => (aimedAt = performance.now());
byId("query-rows").onpointerleave = () => (aimedAt = -Infinity);
