// @ts-check
// The rate of queries over the last minute. A time of which nothing is known stays empty.

import { byId, rounded } from "./dom.js";

const SECONDS = 60;
/** Counts that lie further apart, as in a tab that slept, say nothing of the time between. */
const MAX_STEP_SECONDS = 5;

/** Each run is unbroken. @type {{at: number, rate: number}[][]} */
let runs = [];
/** @type {?{at: number, queries: number}} */
let last = null;

/** Takes the count of queries, or null if the server did not answer. @param {?number} queries */
export function plot(queries) {
  const at = Date.now() / 1000;
  const step = at - (last?.at ?? 0);
  // A count that falls is that of a new process.
  if (last && queries !== null && queries >= last.queries && step > 0 && step <= MAX_STEP_SECONDS) {
    const rate = (queries - last.queries) / step;
    if (runs.at(-1)?.at(-1)?.at !== last.at) runs.push([{ at: last.at, rate }]);
    runs.at(-1)?.push({ at, rate });
  }
  last = queries === null ? null : { at, queries };
  runs = runs.map((run) => run.filter((point) => point.at > at - SECONDS - 1)).filter((run) => run.length > 0);

  const peak = Math.max(0, ...runs.flat().map((point) => point.rate));
  const lines = runs.map((run) =>
    run.map((point) => [SECONDS + point.at - at, 99 - (96 * point.rate) / Math.max(peak, 1)]));
  byId("plot-line").setAttribute("d", lines.map((line) => `M${line.join(" ")}`).join(""));
  byId("plot-area").setAttribute("d", lines.map((line) => `M${line.join(" ")}V100H${line[0][0]}Z`).join(""));
  const latest = runs.at(-1)?.at(-1);
  const now = latest?.at === at ? `${rounded(latest.rate)} now, ` : "";
  byId("rate").textContent = queries === null ? "" : `${now}${rounded(queries)} in all`;
  byId("peak").textContent = `peak ${rounded(peak)}`;
}
