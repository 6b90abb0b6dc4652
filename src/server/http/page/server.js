// @ts-check
// What the server sends, and how to ask for it.

/**
 * @typedef {{name: string, synthesizes: boolean, file: ?string, serial: ?number, records: number,
 *   is_signed: boolean, is_presigned: boolean, primaries: string[], incomplete: ?string,
 *   checked_at: ?string}} Zone
 * @typedef {{name: string, source: string, state: string, detail: string, is_absent: boolean,
 *   files: string[], file_count: number, problems: [unknown, Problem][]}} Source
 * @typedef {{severity: string, subject: {kind: string, name?: string}, line: ?number, message: string,
 *   fix: ?string}} Problem
 * @typedef {{id: number, time: string, client: string, transport: string, name: string, type: string,
 *   code: string, origin: string, kind: string, remark: ?string}} Query
 * @typedef {{answers: number, bytes: number, hits: number, misses: number, stale: number}} Cache
 * @typedef {{zone: string, address: string, state: string, since: string, delay_ms: ?number,
 *   fault: ?string}} Upstream
 * @typedef {{version: string, ready: boolean, draining: boolean, started: string, revision: number,
 *   listen: string[], queries: number, zone_count: number, zones: Zone[], sources: Source[],
 *   problems: Problem[], conflict_count: number, conflicts: unknown[], cache: ?Cache, upstreams: Upstream[],
 *   environment: {service_address: ?string, helm_release: ?string}}} Status
 * @typedef {{name: string, type: string, ttl: number, values: string[], sources: string[]}} RecordSet
 * @typedef {{total: number, page: number, pages: number, sets: RecordSet[],
 *   unstored: ?{name: string, type: string, values: string[]}}} Found
 * @typedef {{name: string, zone: ?string, reason: string, sources: string[], hints: string[],
 *   upstreams?: string[], lost: {source: string, record: string, reason: string}[]}} Step
 * @typedef {{name: string, type: string, code: string, upstream_code?: string, is_referral: boolean,
 *   answer: string[], steps: Step[]}} Explanation
 */

/** The server has read the request, and will not take it. */
export class Refusal extends Error {}

/**
 * A server that hangs keeps its connections open, so only a time limit shows it.
 * @param {string} route @param {Record<string, string>} query @param {number} seconds
 */
export async function get(route, query, seconds) {
  const signal = AbortSignal.timeout(seconds * 1000);
  const response = await fetch(`admin/${route}?${new URLSearchParams(query)}`, { signal });
  if (response.ok) return response.json();
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Refusal(isJson ? (await response.json()).error : await response.text());
}
