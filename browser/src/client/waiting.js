// Waiting for time to pass, for a signal, and for the page to be hidden or to wake.

const LONGEST_TIMEOUT = 2 ** 31 - 1; // With any longer, setTimeout fires at once.

const abortions = new WeakMap(); // A signal gets one listener, however often it is waited for.

/** `setTimeout` in seconds. */
export function after(seconds, callback) {
  return setTimeout(callback, Math.min(seconds * 1000, LONGEST_TIMEOUT));
}

export function secondsSince(time) {
  return (Date.now() - time) / 1000;
}

/** Resolves to undefined once the signal is aborted. */
export function aborted(signal) {
  if (signal.aborted) return Promise.resolve();
  if (!abortions.has(signal)) {
    const listen = (resolve) => signal.addEventListener("abort", () => resolve());
    abortions.set(signal, new Promise(listen));
  }
  return abortions.get(signal);
}

/** Resolves to the promise's value, or to undefined if it takes longer than `seconds`. */
export function within(seconds, promise) {
  let timer;
  const timeout = new Promise((resolve) => (timer = after(seconds, resolve)));
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}

export function isOffline() {
  return globalThis.navigator?.onLine === false;
}

/** Calls back when the network returns or the tab is shown. Returns a function that ends this. */
export function onWake(callback) {
  return listen("online", "visible", callback);
}

/** Calls back when the page may be about to go. A phone closes a hidden tab with no `pagehide`. */
export function onHide(callback) {
  return listen("pagehide", "hidden", callback);
}

function listen(type, visibility, callback) {
  const { document } = globalThis; // A worker has no document, and Node has no events either.
  const onChange = (event) => document.visibilityState === visibility && callback(event);
  globalThis.addEventListener?.(type, callback);
  document?.addEventListener("visibilitychange", onChange);
  return () => {
    globalThis.removeEventListener?.(type, callback);
    document?.removeEventListener("visibilitychange", onChange);
  };
}
