// Waiting for time to pass, for a signal, and for the page to wake.

const LONGEST_TIMEOUT = 2 ** 31 - 1; // any longer, and setTimeout fires at once

export function after(seconds, callback) {
  return setTimeout(callback, Math.min(seconds * 1000, LONGEST_TIMEOUT));
}

export function aborted(signal) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(undefined);
    signal.addEventListener("abort", () => resolve(undefined));
  });
}

/** The promise's value, or undefined if it takes longer than this. */
export function within(seconds, promise) {
  let timer;
  const timeout = new Promise((resolve) => (timer = after(seconds, resolve)));
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}

/** Calls back when the network returns or the tab is shown. Returns a function that ends this. */
export function onWake(callback) {
  const { document } = globalThis; // a worker has none, and Node has no `online` either
  const ifVisible = (event) => document.hidden || callback(event);
  globalThis.addEventListener?.("online", callback);
  document?.addEventListener("visibilitychange", ifVisible);
  return () => {
    globalThis.removeEventListener?.("online", callback);
    document?.removeEventListener("visibilitychange", ifVisible);
  };
}
