// The client on its default timings, through random cuts, stalls, reloads and failing tokens.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Clock, FakeGateway, Network, Page, seededRandom } from "./simulation.js";

const SEEDS = Number(process.env.SEEDS ?? 60);
const ROUNDS = 3;
const WORDS = 8;
const KINDS = ["drop", "stall", "half-open"];
const LONGEST_ABSENCE_SECONDS = 300;
const DAY = 86_400;

const textOf = (round) => Array.from({ length: WORDS }, (_, n) => `${round}.${n} `).join("");

/** A user who asks one question in a page that keeps its checkpoint as the manual shows. */
class Visit {
  clock = new Clock();
  toolRuns = [];
  longestText = new Map(); // for each round, the most that any load of the page has shown
  outcome = null;
  #stored = new Map();
  #checkpoint = null;
  #page;
  #stream;

  constructor(seed, { tokenFailureRate = 0, heedsSignal = true, ...settings } = {}) {
    this.random = seededRandom(seed);
    this.tokenFailureRate = tokenFailureRate;
    this.heedsSignal = heedsSignal;
    const { wordSeconds = this.pick([0.1, 2, 50]), latency = this.pick([0.01, 0.6]) } = settings;
    this.gateway = new FakeGateway(this.clock, { rounds: ROUNDS, words: WORDS, wordSeconds });
    this.network = new Network(this.clock, this.gateway, latency);
    this.clock.after(0.001, () => this.#load());
  }

  pick(choices) {
    return choices[Math.floor(this.random() * choices.length)];
  }

  async reload(secondsAway) {
    if (!this.#page?.isOpen) return;
    await this.#page.close();
    this.clock.after(secondsAway, () => this.#load());
  }

  stop() {
    this.#stream.stop();
  }

  async finish() {
    await this.clock.runUntil(() => this.outcome, DAY);
    const rounds = this.gateway.streams.map(({ round }) => round);
    assert.deepEqual(rounds, [...new Set(rounds)], "a round was paid for twice");
    assert.deepEqual(this.toolRuns, [...new Set(this.toolRuns)], "a tool ran twice");
    assert.ok(this.network.mostConnections <= 6, "a browser has no more connections to a host");
    return this.outcome;
  }

  #load() {
    this.#page = new Page(this.clock, this.network, this.random, this.#stored);
    this.#ask(this.#page);
  }

  async #ask(page) {
    const gateway = new page.Gateway({ token: (options) => this.#fetchToken(page, options) });
    const tools = [{ name: "pay", run: (_, { callId }) => this.#pay(page, callId) }];
    const save = (checkpoint) => page.isOpen && (this.#checkpoint = checkpoint);
    const stream = this.#checkpoint
      ? gateway.resume(this.#checkpoint, { tools, save })
      : gateway.run({ model: "m", prompt: "Hi", tools }, { save });
    this.#stream = stream;
    let shown = "";
    stream.on({
      start: () => (shown = ""),
      delta: ({ content }) => {
        const round = parseInt((shown += content));
        assert.ok(textOf(round).startsWith(shown), `the page was shown ${shown}`);
        if (!this.longestText.get(round)?.startsWith(shown)) this.longestText.set(round, shown);
      },
    });
    const outcome = await stream.result.catch((error) => error);
    if (!page.isOpen) return;
    if (outcome.resumable) this.clock.after(1, () => page.isOpen && this.#ask(page));
    else this.outcome = outcome;
  }

  /** A tool that acts at once and returns later, so that a reload can come between the two. */
  #pay(page, callId) {
    this.toolRuns.push(callId);
    const seconds = this.pick([0, 1, 20]);
    return new Promise((resolve) =>
      this.clock.after(seconds, () => page.isOpen && resolve("paid")),
    );
  }

  async #fetchToken(page, { signal }) {
    if (this.random() < this.tokenFailureRate) throw new Error("the back end failed");
    const request = new Request("https://site.test/api/token", this.heedsSignal ? { signal } : {});
    return (await page.fetch(request)).json();
  }
}

function answersIn({ messages }) {
  return Array.from(messages)
    .filter(({ role }) => role === "assistant")
    .map(({ content }) => content);
}

function assertWhole(outcome) {
  assert.equal(outcome.finishReason, "stop", outcome.message);
  assert.deepEqual(answersIn(outcome), [1, 2, 3].map(textOf));
}

async function forEachSeed(check) {
  for (let seed = 0; seed < SEEDS; seed++) {
    await check(seed).catch((cause) => Promise.reject(new Error(`seed ${seed}`, { cause })));
  }
}

test("five minutes away cost nothing, whenever they begin", async () => {
  for (const kind of [...KINDS, "closed page"]) {
    for (const latency of [0.01, 0.6]) {
      for (const wordSeconds of [0.1, 50]) {
        // These span the token, the first request, the answers and the pauses between them.
        for (let step = 0.01; step < 5; step += 0.5) {
          const visit = new Visit(0, { latency, wordSeconds });
          visit.clock.after(step * (1 + 6 * latency), () => {
            if (kind === "closed page") visit.reload(LONGEST_ABSENCE_SECONDS);
            else visit.network.fail(kind, LONGEST_ABSENCE_SECONDS);
          });
          assertWhole(await visit.finish());
        }
      }
    }
  }
});

test("a token function that cannot be aborted does not use up the page's connections", async () => {
  const visit = new Visit(0, { heedsSignal: false });
  visit.network.fail("stall", LONGEST_ABSENCE_SECONDS);
  assertWhole(await visit.finish());
});

test("outages, reloads and failing tokens within the limit leave the answer whole", () =>
  forEachSeed(async (seed) => {
    const visit = new Visit(seed, { tokenFailureRate: 0.2 });
    const { clock, network, random } = visit;
    let at = random() * 5;
    for (let count = 0; count < 8; count++) {
      const seconds = random() * visit.pick([2, 30, LONGEST_ABSENCE_SECONDS - 20]);
      const kind = visit.pick(KINDS);
      clock.after(at, () => network.fail(kind, seconds));
      if (random() < 0.5) clock.after(at + random() * (seconds + 5), () => visit.reload(1));
      at += seconds + 30 + random() * 20;
    }
    assertWhole(await visit.finish());
  }));

test("past the limit it ends whole, or with a true error and all that the page was shown", async () => {
  const endings = new Set();
  await forEachSeed(async (seed) => {
    const visit = new Visit(seed, { tokenFailureRate: 0.4 });
    const { clock, network, random, gateway } = visit;
    for (let count = 0; count < 8; count++) {
      const seconds = random() * visit.pick([1, 10, 100, 1000]);
      const kind = visit.pick([...KINDS, "reload"]);
      clock.after(random() * visit.pick([10, 60, 600]), () =>
        kind === "reload" ? visit.reload(seconds) : network.fail(kind, seconds),
      );
    }
    const outcome = await visit.finish();
    endings.add(outcome.code ?? outcome.finishReason);
    if (!outcome.code) return assertWhole(outcome);
    const last = gateway.streams.at(-1);
    if (outcome.code === "abandoned") assert.equal(last.ending.code, "abandoned");
    else assert.ok(!last || last.isForgotten, `it failed with ${outcome.code} too soon`);
    assert.deepEqual(answersIn(outcome), [...visit.longestText.values()]);
  });
  assert.deepEqual([...endings].sort(), ["abandoned", "not_found", "stop"]);
});

test("Stop in an outage ends the page's stream at once, and the gateway's afterwards", () =>
  forEachSeed(async (seed) => {
    const visit = new Visit(seed, { wordSeconds: 200 });
    const { clock, network, random, gateway } = visit;
    const failsAt = random() * 10;
    const seconds = random() * LONGEST_ABSENCE_SECONDS;
    const stopsAt = failsAt + random() * seconds;
    clock.after(failsAt, () => network.fail(visit.pick(KINDS), seconds));
    clock.after(stopsAt, () => visit.stop());

    assert.equal((await visit.finish()).finishReason, "cancelled");
    assert.ok(clock.now <= stopsAt + 0.5);
    const started = gateway.streams.length;
    let isLater = false;
    clock.after(failsAt + seconds + 30 - clock.now, () => (isLater = true));
    await clock.runUntil(() => isLater, DAY);
    assert.equal(gateway.streams.length, started);
    for (const { ending } of gateway.streams) assert.equal(ending?.finishReason, "cancelled");
  }));
