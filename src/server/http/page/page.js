// @ts-check
// Keeps the view that the URL names in step with the server.

import { address, byId, fillRows, updateAges } from "./dom.js";
import { plot } from "./plot.js";
import { fetchQueries, filterQueries } from "./queries.js";
import { Refusal, get } from "./server.js";
import * as views from "./views.js";

/** @import {Status} from "./server.js" */

const POLL_MS = 1000;
const STATUS_SECONDS = 4;
/** An explanation may wait for upstreams, and a search may walk a million names. */
const REPORT_SECONDS = 20;
/** An explanation also depends on the cache and on upstreams, which have no revision. */
const EXPLAIN_EVERY_MS = 5000;
/** Without queries, only a check shows that an upstream has stopped or is back. */
const CHECK_EVERY_MS = 10000;
const VIEWS = ["overview", "explain", "records", "zones", "sources", "queries"];

/** @type {?Status} */
let status = null;
let heardAt = new Date();
/** Whether the type in the form came with a link, and so belongs only to that link's name. */
let isTypeFromLink = false;
/** The link by which the keyboard has left each view. @type {Map<Element, HTMLElement>} */
const leftBy = new Map();

function route() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/s);
  /** @type {Record<string, string>} */
  const params = {};
  new URLSearchParams(query).forEach((value, key) => (params[key] = value));
  return { view: VIEWS.includes(view) ? view : VIEWS[0], params };
}

/** The report that was last asked for: its URL, the state that it is of, and its number. */
const report = { url: "", state: "", number: 0, isPending: false };

/**
 * Fetches a report if the URL or the server's state is new. A late reply is dropped.
 * @param {string} path @param {Record<string, string>} query @param {unknown} state
 * @param {(reply: any) => void} show @param {(why: string) => void} fail
 */
async function follow(path, query, state, show, fail) {
  const wanted = { url: address(path, query), state: JSON.stringify(state) };
  if (wanted.url === report.url && (report.isPending || wanted.state === report.state)) return;
  const number = report.number + 1;
  Object.assign(report, wanted, { number, isPending: true });
  const [outcome] = await Promise.allSettled([get(path, query, REPORT_SECONDS)]);
  if (number !== report.number) return;
  report.isPending = false;
  if (outcome.status === "fulfilled") return show(outcome.value);
  const isRefused = outcome.reason instanceof Refusal;
  if (!isRefused) report.state = "";
  fail(isRefused ? outcome.reason.message : "The server did not answer.");
}

/** @param {Record<string, string>} params */
function explain({ name, type = "" }) {
  if (!name) return views.showNote("Shows the answer, the rule and object behind it, and the claims that lost.", "quiet");
  const health = status?.sources.map(({ state, detail }) => [state, detail]);
  const state = [status?.started, status?.revision, health, Math.floor(Date.now() / EXPLAIN_EVERY_MS)];
  follow("explain", { name, type }, state, views.showExplanation, (why) => views.showNote(why, "bad"));
}

/** @param {Record<string, string>} params */
function records({ search = "", page }) {
  const query = { search, page: String(Math.max(parseInt(page) || 1, 1) - 1) };
  const state = [status?.started, status?.revision];
  follow("records", query, state, views.showRecords, (why) => fillRows("record-rows", [], why, () => []));
}

/** @param {Record<string, string>} params @param {Status} current */
function queries({ filter = "", failed }, current) {
  filterQueries(filter, Boolean(failed));
  fetchQueries(current.started);
}

function render() {
  const { view, params } = route();
  if (view === "explain") explain(params);
  else if (view === "records") records(params);
  else if (!status) return;
  else if (view === "overview") views.showOverview(status);
  else if (view === "zones") views.showZones(status);
  else if (view === "sources") views.showSources(status);
  else queries(params, status);
}

/** Follows a link, Back or a reload. */
function navigate() {
  const { view, params } = route();
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const [from, to] = [focused.closest("[data-view]"), document.querySelector(`[data-view=${view}]`)];
  const isByKeyboard = focused.matches(":focus-visible");
  for (const name of VIEWS) {
    document.querySelector(`[data-view=${name}]`)?.toggleAttribute("hidden", name !== view);
    const tab = /** @type {HTMLElement} */ (document.querySelector(`nav [href="#${name}"]`));
    tab.ariaCurrent = name === view ? "page" : null;
  }
  if (from && to && from !== to) {
    if (isByKeyboard) leftBy.set(from, focused);
    const back = leftBy.get(to);
    leftBy.delete(to);
    (back?.isConnected ? back : to.querySelector("h2"))?.focus();
  }
  isTypeFromLink ||= byId("explain-type").value !== (params.type ?? "");
  byId("failed").checked = Boolean(params.failed);
  const fields = { "explain-name": "name", "explain-type": "type", search: "search", filter: "filter" };
  for (const [id, key] of Object.entries(fields)) byId(id).value = params[key] ?? "";
  document.title = `${params.name ?? view} - zonelet`;
  Object.assign(report, { url: "", number: report.number + 1 });
  if (params.name) views.showNote("Asking...", "quiet");
  render();
}

async function poll() {
  /** @type {?Status} */
  const heard = await get("status", {}, STATUS_SECONDS).catch(() => null);
  setTimeout(poll, POLL_MS);
  byId("stale").hidden = heard !== null;
  updateAges();
  plot(heard?.queries ?? null);
  if (heard) {
    [status, heardAt] = [heard, new Date()];
    views.showHeader(heard);
    render();
  } else {
    views.showState("unreachable", "bad");
    byId("stale").textContent = `The server does not answer. What you see is from ${heardAt.toLocaleTimeString()}.`;
  }
}

/** Its result comes with the next status. */
async function checkUpstreams() {
  if (!document.hidden) await get("upstreams", {}, REPORT_SECONDS).catch(() => null);
  setTimeout(checkUpstreams, CHECK_EVERY_MS);
}

/** Typing changes the URL, but adds no step to the history. @param {Record<string, string>} query */
function narrow(query) {
  history.replaceState(null, "", address(route().view, query));
  render();
}

/** @param {number} step */
function turnPage(step) {
  const shown = parseInt(byId("page").textContent ?? "");
  location.hash = address("records", { search: byId("search").value, page: String(shown + step) });
}

document.addEventListener("submit", (event) => event.preventDefault());
byId("explain-form").onsubmit = () => {
  location.hash = address("explain", { name: byId("explain-name").value, type: byId("explain-type").value });
};
byId("explain-type").oninput = () => (isTypeFromLink = false);
byId("explain-name").oninput = () => {
  if (isTypeFromLink) byId("explain-type").value = "";
};
byId("search").oninput = () => narrow({ search: byId("search").value });
byId("query-form").oninput = () => narrow({ filter: byId("filter").value, failed: byId("failed").checked ? "1" : "" });
byId("previous").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
addEventListener("hashchange", navigate);
navigate();
poll();
checkUpstreams();
