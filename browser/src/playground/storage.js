// What outlives a reload, in the tab's storage. Each exchange has a key of its own, so that
// saving one costs the same however long the chat is.

import { storage } from "../page/storage.js";

const PREFIX = `playground ${location.pathname} `; // two gateways may share an origin
const EXCHANGE = `${PREFIX}exchange `;
const BULKY_LENGTH = 32_000;

export function loadForm() {
  return JSON.parse(storage.getItem(`${PREFIX}form`)) ?? {};
}

export function saveForm(fields) {
  return store(`${PREFIX}form`, { ...loadForm(), ...fields }, storedNumbers().slice(0, -1));
}

/** Gives pairs of a number and an exchange, oldest first. */
export function loadExchanges() {
  return storedNumbers().map((n) => [n, JSON.parse(storage.getItem(EXCHANGE + n))]);
}

/** Saves an exchange, and returns whether it fitted. If not, files and old exchanges make room. */
export function saveExchange(number, exchange) {
  const older = storedNumbers().filter((other) => other < number);
  return store(EXCHANGE + number, exchange, older);
}

export function clearExchanges() {
  for (const number of storedNumbers()) storage.removeItem(EXCHANGE + number);
}

/**
 * A replacer for `JSON.stringify` that leaves out a large file's bytes, from its event and from its
 * turn's `blocks`. Such a turn is sent as plain text. One with calls keeps its blocks, which sign
 * them.
 */
export function withoutFiles(key, value) {
  if (key === "checkpoint" && this.events && value) {
    return JSON.stringify(JSON.parse(value), withoutFiles);
  }
  const isData = key === "data" && this.mediaType;
  const isBlocks = key === "blocks" && this.role === "assistant" && !this.toolCalls;
  return (isData || isBlocks) && JSON.stringify(value).length > BULKY_LENGTH ? undefined : value;
}

function storedNumbers() {
  return Object.keys(storage)
    .filter((key) => key.startsWith(EXCHANGE))
    .map((key) => Number(key.slice(EXCHANGE.length)))
    .sort((a, b) => a - b);
}

function store(key, value, expendable) {
  if (trySet(key, JSON.stringify(value))) return true;
  const text = JSON.stringify(value, withoutFiles);
  if (trySet(key, text)) return false;
  for (const number of expendable) {
    const exchange = JSON.parse(storage.getItem(EXCHANGE + number));
    storage.setItem(EXCHANGE + number, JSON.stringify(exchange, withoutFiles));
    if (trySet(key, text)) return false;
  }
  // Nothing is given up for a value that would not fit even then.
  const sizes = expendable.map((number) => storage.getItem(EXCHANGE + number).length);
  const growth = text.length - (storage.getItem(key)?.length ?? 0);
  if (sizes.reduce((sum, size) => sum + size, 0) < growth) return false;
  for (const number of expendable) {
    storage.removeItem(EXCHANGE + number);
    if (trySet(key, text)) break;
  }
  return false;
}

function trySet(key, text) {
  try {
    storage.setItem(key, text);
    return true;
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
    return false;
  }
}
