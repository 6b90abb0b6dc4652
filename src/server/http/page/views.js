// @ts-check
// Turns what the server sends into the page's views.

import {
  address, badge, breakable, byId, cell, count, element, fill, fillRows, host, link, nameLink,
  numberCell, rounded,
} from "./dom.js";

/** @import {Explanation, Found, Query, Status, Step, Zone} from "./server.js" */

const PLOTTED = 60;
const CLUSTER = "cluster ";

/** All that is wrong, the errors first. @param {Status} status */
function problemsOf({ problems }) {
  return problems.map(({ severity, subject: { kind, name }, line, message, fix }) => ({
    level: severity,
    text: [message, fix].filter(Boolean).join("; "),
    name: kind === "claim" ? name : undefined,
    about: [name ?? kind, line].filter(Boolean).join(":"),
    href: kind === "source" || kind === "file" ? "#sources" : undefined,
  }));
}

/** @param {Status} status */
export function showHeader(status) {
  const problems = problemsOf(status);
  const errors = problems.filter((problem) => problem.level === "error").length;
  const warnings = problems.length - errors + status.conflict_count - status.conflicts.length;
  const words = [
    !status.ready && "loading",
    errors > 0 && count(errors, "error"),
    warnings > 0 && count(warnings, "warning"),
  ].filter(Boolean);
  const tone = errors > 0 ? "bad" : words.length > 0 ? "warn" : "good";
  showState(words.join(", ") || "ready", tone, !status.ready && errors === 0 ? "#sources" : "#overview");
  byId("about").textContent = `version ${status.version}`;
}

/** @param {string} textContent @param {string} tone */
export function showState(textContent, tone, href = "#overview") {
  const state = byId("state");
  // A screen reader would announce even the same text again.
  if (state.textContent !== textContent) state.textContent = textContent;
  Object.assign(state, { className: `badge ${tone}`, href });
}

/** @type {{rates: number[], last: ?{at: number, queries: number}}} */
const traffic = { rates: [], last: null };

/** Takes the count of queries, or null after a gap. @param {?number} queries */
export function plot(queries) {
  const { last, rates } = traffic;
  const at = performance.now();
  traffic.last = queries === null ? null : { at, queries };
  if (!last || queries === null) return;
  rates.push(Math.max(0, ((queries - last.queries) * 1000) / (at - last.at)));
  rates.splice(0, rates.length - PLOTTED - 1);
  const peak = Math.max(...rates);
  const left = PLOTTED - rates.length + 1;
  const points = rates.map((rate, index) => `${left + index},${99 - (96 * rate) / Math.max(peak, 1)}`);
  byId("plot-line").setAttribute("points", points.join(" "));
  byId("plot-area").setAttribute("points", `${left},100 ${points.join(" ")} ${PLOTTED},100`);
  byId("rate").textContent = `${rounded(rates[rates.length - 1])} now, ${rounded(queries)} in all`;
  byId("peak").textContent = `peak ${rounded(peak)}`;
}

/** @param {Status} status */
export function showOverview(status) {
  const unlisted = status.conflict_count - status.conflicts.length;
  byId("problem-count").textContent = unlisted > 0 ? `${count(unlisted, "more name")} not listed` : "";
  const none = "Nothing. Every source can be read, and every claimed name is served.";
  fillRows("problems", problemsOf(status), none, ({ level, name, about = "", href, text }) => [
    cell(badge(level)),
    cell(name ? nameLink(name) : href ? link(href, "", about) : about),
    cell(text, "lines"),
  ]);
  fillRows("facts", factsOf(status), "", ([label, text]) => [cell(label, "quiet"), cell(text, "lines")]);
}

/** @param {Status} status */
function factsOf({ listen, environment, zone_count, zones, sources, upstreams, cache }) {
  const signed = zones.filter((zone) => zone.is_signed || zone.is_presigned).length;
  const secondary = zones.filter((zone) => zone.primaries.length > 0).length;
  const names = new Set(sources.map(({ source }) => source));
  const clusters = [...names].filter((name) => name === "kubernetes" || name.startsWith(CLUSTER));
  /** @param {string} cluster */
  const health = (cluster) => {
    const states = sources.filter(({ source }) => source === cluster).map(({ state }) => state);
    const state = ["failing", "loading"].find((bad) => states.includes(bad)) ?? "synced";
    return `${cluster.replace(CLUSTER, "")}: ${state}`;
  };
  const forwarded = upstreams.map(({ zone, address, state, since }) =>
    `${address}${zone === "." ? "" : ` for ${zone}`}: ${state} since ${new Date(since).toLocaleString()}`);
  const asked = cache && `${count(cache.hits, "hit")}, ${rounded(cache.misses)} missed, ${rounded(cache.stale)} stale`;
  return [
    ["DNS on", listen.join("\n")],
    ["Service", environment.service_address ?? ""],
    ["Helm release", environment.helm_release ?? ""],
    ["Zones", [zone_count, signed && `${signed} signed`, secondary && `${secondary} secondary`].filter(Boolean).join(", ")],
    ["Clusters", clusters.map(health).join("\n")],
    ["Upstreams", forwarded.join("\n") || "none"],
    ["Cache", cache ? `${count(cache.answers, "answer")} in ${rounded(cache.bytes / 1024)} KiB\n${asked}` : ""],
  ].filter(([, text]) => text);
}

/** @param {Status} status */
export function showZones({ zones, zone_count }) {
  byId("zone-count").textContent = `${zones.length < zone_count ? `first ${zones.length} of ` : ""}${zone_count}`;
  /** @param {Zone} zone */
  const holds = ({ synthesizes, file, primaries }) => [
    synthesizes && "spelled names",
    file,
    primaries.length > 0 && `a copy from ${primaries.join(", ")}`,
  ].filter(Boolean).join(", ") || "claimed names";
  fillRows("zone-rows", zones, "No zone is served.", (zone) => [
    cell(link(address("records", { search: host(zone.name) }), "name", ...breakable(zone.name))),
    cell(holds(zone), "lines"),
    cell(zone.is_presigned ? badge("presigned") : zone.is_signed ? badge("signed") : ""),
    numberCell(rounded(zone.records), "records"),
    numberCell(String(zone.serial ?? ""), "serial"),
  ]);
}

/** @param {Status} status */
export function showSources({ sources }) {
  const rows = sources.map(({ name, state, detail, is_absent }) => ({
    name,
    state: is_absent ? "absent" : state,
    lines: [detail],
  }));
  fillRows("source-rows", rows, "None. Add one with --kubernetes, --manifests or --zone-file.", (source) => [
    cell(source.name),
    cell(badge(source.state)),
    cell(source.lines.join("\n"), "lines"),
  ]);
}

/** @param {Query[]} queries @param {string} filter @param {string} empty */
export function showQueries(queries, filter, empty) {
  const words = filter.toLowerCase().split(/\s+/);
  /** @param {Query} query */
  const matches = ({ client, transport, name, type, code, kind, remark }) => {
    const text = [client, transport, name, type, remark ?? code, kind === "query" ? "" : kind].join(" ");
    return words.every((word) => text.toLowerCase().includes(word));
  };
  fillRows("query-rows", queries.filter(matches), queries.length > 0 ? "None matches." : empty, (query) => {
    const isPlain = query.kind === "query";
    const kind = query.kind === "chaos" ? `CH ${query.type}` : query.kind.toUpperCase();
    return [
      cell(new Date(query.time).toLocaleTimeString()),
      cell(`${query.client} ${query.transport}`),
      // Only a plain query is answered by the rules that an explanation tells.
      cell(isPlain ? nameLink(query.name, query.type) : element("span", "name", ...breakable(query.name))),
      cell(isPlain || query.kind === "transfer" ? query.type : kind),
      cell(badge(query.remark ?? query.code)),
    ];
  });
}

/** @param {Found} found */
export function showRecords({ total, page, pages, sets, unstored }) {
  byId("record-count").textContent = count(total, "set");
  byId("page").textContent = `${page + 1} of ${pages}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page + 1 >= pages;
  fill("unstored", unstored ? [unstored] : [], ({ name, type, values }) =>
    element("p", "", nameLink(name, type), ` is not stored, but gives ${values.join(", ")}. Follow it to see why.`));
  fillRows("record-rows", sets, "No stored record matches.", (set) => [
    cell(nameLink(set.name, set.type)),
    cell(set.type),
    numberCell(String(set.ttl), "s"),
    cell(set.values.join("\n"), "mono"),
    cell(set.sources.join("\n"), "lines"),
  ]);
}

/** @param {Explanation} explanation */
export function showExplanation(explanation) {
  fill("explanation", [explanation], ({ name, type, code, upstream_code, answer, steps }) => {
    const isEmpty = (upstream_code ?? code) === "NOERROR" && answer.length === 0;
    const codes = [code, upstream_code].flatMap((word) =>
      word ? [" ", badge(word === "NOERROR" && isEmpty ? "NODATA" : word)] : []);
    const question = element("p", "", element("span", "name", ...breakable(name), ` ${type}`), ...codes);
    return element("div", "", question, element("p", "mono", answer.join("\n")), ...steps.map(describe));
  });
}

/** Stands in for an explanation. @param {string} text @param {string} tone */
export function showNote(text, tone) {
  fill("explanation", [text], () => element("p", tone, text));
}

/** @param {Step} step */
function describe(step) {
  const lines = [
    ["name", host(step.name)],
    ...(step.zone ? [["zone", host(step.zone)]] : []),
    ["why", step.reason],
    ...step.sources.map((source) => ["from", source]),
    ...step.lost.map((lost) => ["lost", `${lost.record} of ${lost.source} ${lost.reason}`]),
    ...(step.upstreams ?? []).map((upstream) => ["asks", upstream]),
    ...step.hints.map((hint) => ["hint", hint]),
  ];
  const pairs = lines.flatMap(([label, text]) => [element("dt", "", label), element("dd", "lines", text)]);
  return element("dl", "", ...pairs);
}
