// What outlives a reload, in the tab's sessionStorage. Each exchange has a key of its own, so that
// saving one costs the same however long the chat is.

const PREFIX = `playground ${location.pathname} `; // two gateways may share an origin
const EXCHANGE = `${PREFIX}exchange `;

export function loadForm() {
  return JSON.parse(sessionStorage.getItem(`${PREFIX}form`)) ?? {};
}

export function saveForm(fields) {
  return store(`${PREFIX}form`, { ...loadForm(), ...fields }, storedNumbers().slice(0, -1));
}

/** Pairs of a number and an exchange, oldest first. */
export function loadExchanges() {
  return storedNumbers().map((n) => [n, JSON.parse(sessionStorage.getItem(EXCHANGE + n))]);
}

/** Returns whether everything fitted. If not, the oldest exchanges have made room. */
export function saveExchange(number, exchange) {
  const older = storedNumbers().filter((other) => other < number);
  return store(EXCHANGE + number, exchange, older);
}

export function clearExchanges() {
  for (const number of storedNumbers()) sessionStorage.removeItem(EXCHANGE + number);
}

function storedNumbers() {
  return Object.keys(sessionStorage)
    .filter((key) => key.startsWith(EXCHANGE))
    .map((key) => Number(key.slice(EXCHANGE.length)))
    .sort((a, b) => a - b);
}

function store(key, value, expendable) {
  const text = JSON.stringify(value);
  if (trySet(key, text)) return true;
  // Nothing is given up for a value that would not fit even then.
  const sizes = expendable.map((number) => sessionStorage.getItem(EXCHANGE + number).length);
  const growth = text.length - (sessionStorage.getItem(key)?.length ?? 0);
  if (sizes.reduce((sum, size) => sum + size, 0) < growth) return false;
  for (const number of expendable) {
    sessionStorage.removeItem(EXCHANGE + number);
    if (trySet(key, text)) break;
  }
  return false;
}

function trySet(key, text) {
  try {
    sessionStorage.setItem(key, text);
    return true;
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
    return false;
  }
}
