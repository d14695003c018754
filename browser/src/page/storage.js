// The tab's sessionStorage, or a stand-in that forgets everything where the browser blocks it.

const NO_STORAGE = Object.create({ getItem: () => null, setItem() {}, removeItem() {} });

export const storage = openStorage();
export const isStorageBlocked = storage === NO_STORAGE;

function openStorage() {
  try {
    return sessionStorage ?? NO_STORAGE;
  } catch {
    return NO_STORAGE; // Merely naming it throws.
  }
}
