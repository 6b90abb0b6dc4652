// @ts-check
// Turns what the server sends into the page's views.

import {
  address, age, badge, breakable, byId, cell, count, element, fill, fillRows, host, linesCell, link,
  nameLink, numberCell, rounded,
} from "./dom.js";

/** @import {Explanation, Found, Problem, Source, Status, Step, Zone} from "./server.js" */

/** How many zones, and how many sources, the overview names. */
const NAMED = 8;
/** The view that says more about a problem's subject. @type {Record<string, string>} */
const VIEW_OF = { source: "#sources", file: "#sources", zone: "#zones" };

/** @param {Problem} problem */
const textOf = ({ message, fix }) => (fix ? `${message}${/^[A-Z]/.test(fix) ? "." : ";"} ${fix}` : message);
/** @param {Problem} problem */
const subjectOf = ({ subject: { kind, name }, line }) =>
  kind === "zone" || kind === "upstream" ? `${kind} ${name}` : [name ?? kind, line].filter(Boolean).join(":");
/** @param {Problem} problem */
const isError = ({ severity }) => severity === "error";

/** @param {Status} status */
export function showHeader(status) {
  const errors = status.problems.filter(isError).length;
  const warnings = status.problems.length - errors + status.conflict_count - status.conflicts.length;
  const words = [
    status.draining ? "draining" : !status.ready && "loading",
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

/** @param {Status} status */
export function showOverview(status) {
  const unlisted = status.conflict_count - status.conflicts.length;
  byId("problem-count").textContent = unlisted > 0 ? `${count(unlisted, "more name")} not listed` : "";
  const none = status.ready
    ? "Nothing. Every source can be read, and every claimed name is served."
    : "Nothing so far, but some sources are still loading.";
  fillRows("problems", status.problems, none, (problem) => {
    const [{ kind, name = "" }, about] = [problem.subject, subjectOf(problem)];
    return [
      cell(badge(problem.severity)),
      cell(kind === "claim" ? nameLink(name) : VIEW_OF[kind] ? link(VIEW_OF[kind], "", about) : about),
      cell(textOf(problem), "lines"),
    ];
  });
  fillRows("facts", factsOf(status), "", ([label, text]) => [cell(label, "quiet"), cell(text, "lines")]);

  const zones = status.zones.map((zone) => ({ name: zone.name, state: healthOf(zone, status.problems).state }));
  showFirst("zone", zones, status.zone_count, "No zone is served.", zoneLink);
  const sources = [...new Set(status.sources.map(({ source }) => source))].map((name) => {
    const states = status.sources.filter(({ source }) => source === name).map(stateOf);
    return { name, state: ["failing", "loading", "off", "warning"].find((it) => states.includes(it)) ?? "synced" };
  });
  showFirst("source", sources, sources.length, "None.", (name) => link("#sources", "", name));

  byId("upstream-card").hidden = status.upstreams.length === 0;
  fillRows("upstream-rows", status.upstreams, "", (upstream) => [
    cell(`${upstream.address}${upstream.zone === "." ? "" : ` for ${upstream.zone}`}`),
    cell(badge(upstream.state)),
    element("td", "", "for ", age(upstream.since)),
    cell(upstream.fault ?? (upstream.delay_ms === null ? "" : `answers in ${Math.ceil(upstream.delay_ms)} ms`), "lines"),
  ]);
}

/**
 * Names some zones or sources, first those that are not well.
 * @param {string} noun @param {{name: string, state: string}[]} all @param {number} total
 * @param {string} empty @param {(name: string) => HTMLElement} linkTo
 */
function showFirst(noun, all, total, empty, linkTo) {
  /** @param {{state: string}} item */
  const isWell = ({ state }) => Number(state === "complete" || state === "synced");
  const first = [...all].sort((a, b) => isWell(a) - isWell(b)).slice(0, NAMED);
  byId(`${noun}-total`).textContent = total > NAMED ? `${NAMED} of ${rounded(total)}` : "";
  fillRows(`${noun}-names`, first, empty, ({ name, state }) => [cell(linkTo(name)), cell(badge(state))]);
}

/** @param {Status} status */
function factsOf({ listen, environment, upstreams, cache }) {
  const asked = cache && `${count(cache.hits, "hit")}, ${rounded(cache.misses)} missed, ${rounded(cache.stale)} stale`;
  return [
    ["DNS on", listen.join("\n")],
    ["Service", environment.service_address ?? ""],
    ["Helm release", environment.helm_release ?? ""],
    ["Upstreams", upstreams.length > 0 ? "" : "none, so other names are refused"],
    ["Cache", cache ? `${count(cache.answers, "answer")} in ${rounded(cache.bytes / 1024)} KiB\n${asked}` : ""],
  ].filter(([, text]) => text);
}

/** @param {string} name */
const zoneLink = (name) => link(address("records", { search: `zone:${host(name)}` }), "name", ...breakable(name));

/** A zone's state, and the reasons for it. @param {Zone} zone @param {Problem[]} problems */
function healthOf({ name, file, incomplete }, problems) {
  const own = problems.filter(({ subject }) =>
    subject.kind === "zone" ? host(subject.name ?? "") === host(name) : subject.kind === "file" && subject.name === file);
  const state = incomplete ? "incomplete" : own.some(isError) ? "failing" : own.length > 0 ? "warning" : "complete";
  const reasons = own.map((it) => (it.line ? `line ${it.line}: ${textOf(it)}` : textOf(it)));
  return { state, reasons: [incomplete ?? "", ...reasons] };
}

/** @param {Status} status */
export function showZones({ zones, zone_count, problems }) {
  byId("zone-count").textContent = `${zones.length < zone_count ? `first ${zones.length} of ` : ""}${zone_count}`;
  /** @param {Zone} zone */
  const holds = ({ synthesizes, file, primaries }) => [
    synthesizes && "spelled names",
    file,
    primaries.length > 0 && `a copy from ${primaries.join(", ")}`,
  ].filter(Boolean).join(", ") || "claimed names";
  /** @param {Zone} zone */
  const checked = ({ primaries, checked_at }) =>
    primaries.length > 0 && (checked_at ? ["last found current ", age(checked_at), " ago"] : "not yet found current");
  const rows = zones.map((zone) => ({ ...zone, ...healthOf(zone, problems) }));
  fillRows("zone-rows", rows, "No zone is served.", (zone) => [
    cell(zoneLink(zone.name)),
    cell(badge(zone.state)),
    linesCell([holds(zone), checked(zone), ...zone.reasons]),
    cell(zone.is_presigned ? badge("presigned") : zone.is_signed ? badge("signed") : ""),
    numberCell(rounded(zone.records), "records"),
    numberCell(String(zone.serial ?? ""), "serial"),
  ]);
}

/** @param {Source} source */
const stateOf = ({ state, is_absent, problems }) =>
  is_absent ? "absent" : state === "synced" && problems.length > 0 ? "warning" : state;

/** @param {Status} status */
export function showSources({ sources }) {
  const rows = sources.map((source) => {
    const { name, detail, files, file_count } = source;
    const problems = source.problems.map(([, problem]) => problem);
    const lines = [
      // With errors in files, the detail only repeats the first.
      problems.some(isError) ? "" : detail,
      ...problems.map((problem) => `${subjectOf(problem)}: ${textOf(problem)}`),
      files.length > 0 && `reads ${files.join(", ")}${file_count > files.length ? ` and ${file_count - files.length} more` : ""}`,
    ];
    return { name, state: stateOf(source), lines };
  });
  fillRows("source-rows", rows, "None. Add one with --kubernetes, --manifests or --zone-file.", (source) => [
    cell(source.name),
    cell(badge(source.state)),
    linesCell(source.lines),
  ]);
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
  fill("explanation", [explanation], ({ name, type, code, upstream_code, is_referral, answer, steps }) => {
    const noError = is_referral ? "REFERRAL" : answer.length === 0 ? "NODATA" : "NOERROR";
    const codes = [code, upstream_code].flatMap((word) =>
      word ? [" ", badge(word === "NOERROR" ? noError : word)] : []);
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
