// A loop's progress, and saving it so that it is carried on once, by the user who began it.

import { noArtifacts } from "./artifacts.js";
import { finalError } from "./errors.js";
import { randomId } from "./generation.js";
import { aborted, within } from "./waiting.js";

const VERSION = 2;
const STEPS_KEY = "gateway client steps";
const MAX_REMEMBERED_RUNS = 200;
const LOCK_TIMEOUT_SECONDS = 2; // A page that is being reloaded lets go well within this.
const SAVE_TIMEOUT_SECONDS = 5;

/** All that a loop knows, as plain JSON. Without `maxRounds` it has one round, and runs no tool. */
export function newProgress({ request = null, ticket = {}, maxRounds = null }) {
  return {
    version: VERSION,
    id: randomId(),
    owner: null, // who began it, as `Api.identify` gives it
    step: 0, // how many requests, starts of tools, results and approvals there have been
    request: JSON.parse(JSON.stringify(request && asSent(request))), // The page may change its own.
    maxRounds,
    round: 1,
    messages: [], // the turns finished so far
    usage: null,
    artifacts: noArtifacts(),
    approvals: [], // what this round's request answers
    ticket, // this round's generation
    shown: { turns: [], text: "" }, // what the page has had of it
    interlude: null, // once it has ended: what the loop waits for, and the answers so far
  };
}

/** A request as the gateway takes it, without the fields of its tools that are for the client. */
export function asSent(request) {
  if (!Array.isArray(request.tools)) return request;
  return { ...request, tools: request.tools.map((tool) => ({ ...tool, idempotent: undefined })) };
}

export function parseCheckpoint(checkpoint) {
  const version = Number(String(checkpoint).match(/^\{"version":(\d+),/)?.[1]);
  if (version === VERSION) return JSON.parse(checkpoint);
  if (version === 1) return fromVersion1(JSON.parse(checkpoint));
  throw new Error("resume takes the string that `save` was given, unchanged");
}

function fromVersion1({ version, produce, ...saved }) {
  const id = saved.ticket.key ?? saved.ticket.id ?? randomId();
  if (saved.interlude) {
    // This version saved a round's calls as their tools began, so any of them may have run.
    saved.interlude.started = (saved.messages.findLast((turn) => turn.toolCalls)?.toolCalls ?? [])
      .map((call) => call.id)
      .filter((id) => !saved.interlude.asked.some(({ callId }) => callId === id));
  }
  return { ...newProgress({}), ...saved, id, artifacts: produce ?? noArtifacts() };
}

/**
 * Gives a run's checkpoints to the page, and keeps two copies of the run from both going on.
 *
 * A duplicated tab has a copy of the checkpoint, and a `save` that failed leaves an old one behind.
 * So only the tab that holds the run's Web Lock may act, and only if no copy has got further than
 * it has. `localStorage` has the latest step of each run for that, and nothing of its content.
 */
export class Checkpoints {
  #progress;
  #save;
  #locked;
  #released = new AbortController();

  /** `save` is the page's function, if it has one. */
  constructor(progress, save) {
    this.#progress = progress;
    this.#save = save;
    this.#locked = holdLock(this.#lockName, this.#released.signal);
  }

  /** Throws unless this copy of the run may send a request or run a tool. */
  async claim() {
    if (!(await this.#hasLock()) || this.#isBehind) {
      const message = "this run has gone on in another tab, or further than this checkpoint";
      throw finalError("superseded", message);
    }
  }

  /** Never throws: a `save` that fails is reported like a handler that does. */
  async save() {
    if (this.#isBehind) return;
    const { id, step, ticket } = this.#progress;
    const { capability, ...withoutCredential } = ticket;
    const checkpoint = JSON.stringify({ ...this.#progress, ticket: withoutCredential });
    // In a microtask, it runs after the page's handlers of earlier events.
    const saving = Promise.resolve().then(() => this.#save?.(checkpoint));
    await within(SAVE_TIMEOUT_SECONDS, saving.catch(report));
    recordStep(id, step);
  }

  release() {
    this.#released.abort();
  }

  async #hasLock() {
    if (await within(LOCK_TIMEOUT_SECONDS, this.#locked)) return true;
    // On a busy device the timer can also overtake a lock that nobody else wants.
    const { pending } = await navigator.locks.query();
    return !pending.some(({ name }) => name === this.#lockName) && this.#locked;
  }

  get #lockName() {
    return `gateway client ${this.#progress.id}`;
  }

  get #isBehind() {
    return loadSteps().get(this.#progress.id) > this.#progress.step;
  }
}

/** Resolves to true once the lock is held, or at once on plain HTTP, which has no locks. */
function holdLock(name, signal) {
  return new Promise((resolve) => {
    const hold = () => {
      resolve(true);
      return aborted(signal);
    };
    const locks = globalThis.navigator?.locks;
    if (locks) locks.request(name, { signal }, hold).catch(() => resolve(true));
    else resolve(true);
  });
}

function loadSteps() {
  try {
    return new Map(JSON.parse(localStorage.getItem(STEPS_KEY)));
  } catch {
    return new Map(); // Storage is blocked, or this is a worker.
  }
}

function recordStep(id, step) {
  const steps = loadSteps();
  if (step <= (steps.get(id) ?? 0)) return;
  steps.delete(id);
  try {
    const latest = [...steps, [id, step]].slice(-MAX_REMEMBERED_RUNS);
    localStorage.setItem(STEPS_KEY, JSON.stringify(latest));
  } catch {
    // Without storage, the lock and the idempotency keys still cover most copies.
  }
}

function report(error) {
  queueMicrotask(() => {
    throw error;
  });
}
