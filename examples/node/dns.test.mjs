// Points Node's resolver and HTTP client at zonelet. With zonelet on the PATH, run
// `node --test examples/node/dns.test.mjs`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer, get } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

/**
 * Runs a server until the test ends, and returns a resolver that asks only that.
 * @param {import("node:test").TestContext} t @param {string[]} flags
 */
async function startZonelet(t, flags) {
  const folder = mkdtempSync(join(tmpdir(), "zonelet-"));
  const file = join(folder, "ready.json");
  const always = "serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --ephemeral --ready-file".split(" ");
  const server = spawn("zonelet", [...always, file, ...flags], { stdio: ["ignore", "ignore", "inherit"] });
  t.after(() => {
    server.kill();
    rmSync(folder, { recursive: true });
  });
  while (!existsSync(file)) {
    assert.equal(server.exitCode, null, "zonelet has ended");
    await setTimeout(5);
  }
  const resolver = new Resolver();
  resolver.setServers(JSON.parse(readFileSync(file, "utf8")).dns);
  return resolver;
}

/**
 * `http` and `net` ask the system whatever `setServers` says, unless they get a `lookup` function.
 * @param {Resolver} resolver @returns {import("node:net").LookupFunction}
 */
const lookupWith = (resolver) => (name, { all }, done) => {
  resolver.resolve4(name).then(
    (found) => (all ? done(null, found.map((address) => ({ address, family: 4 }))) : done(null, found[0], 4)),
    (error) => done(error, []),
  );
};

test("a request by name", async (t) => {
  const resolver = await startZonelet(t, ["--zone", "test", "--record", "shop.test 127.0.0.1"]);
  const shop = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
  t.after(() => shop.close());
  await once(shop, "listening");

  const options = { port: shop.address().port, lookup: lookupWith(resolver), agent: false };
  const [response] = await once(get({ host: "shop.test", ...options }), "response");
  assert.equal(response.resume().statusCode, 200);
  await assert.rejects(once(get({ host: "gone.test", ...options }), "response"), { code: "ENOTFOUND" });
});
