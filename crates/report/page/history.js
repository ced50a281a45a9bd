// Keeps the page's view state in the browser's history, so that Back and a reload return to it.

/** Browsers limit how often an entry may change, and a drag changes the state in every frame. */
const SAVE_DELAY_MS = 200;

/** @type {Map<string, {read: () => unknown, restore: (state: any) => void}>} */
const remembered = new Map();
let saveTimer = 0;
/** Distinguishes this page from an earlier one in the same file, whose saved states do not apply. */
let edition = 0;

function currentPlace() {
  return { edition, parts: Object.fromEntries([...remembered].map(([name, { read }]) => [name, read()])) };
}

function savePlace() {
  clearTimeout(saveTimer);
  history.replaceState(currentPlace(), "");
}

function restorePlace() {
  // A link in the header makes an entry that has no saved state yet.
  if (history.state?.edition !== edition) return savePlace();
  const { parts } = history.state;
  for (const [name, { restore }] of remembered) restore(parts[name]);
  clearTimeout(saveTimer);
}

/**
 * Registers a part of the page whose state is saved in the history.
 * @template State
 * @param {string} name @param {() => State} read @param {(state: State) => void} restore
 */
export function remember(name, read, restore) {
  remembered.set(name, { read, restore });
}

export function placeChanged() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(savePlace, SAVE_DELAY_MS);
}

/** Goes to another part of the page, in a step that Back undoes. @param {() => void} go */
export function jump(go) {
  savePlace();
  history.pushState(null, "");
  go();
  savePlace();
}

/** Restores the saved state, once the page is built. @param {string} data The page's data. */
export function startHistory(data) {
  for (let at = 0; at < data.length; at++) edition = (Math.imul(edition, 31) + data.charCodeAt(at)) | 0;
  restorePlace();
  addEventListener("popstate", restorePlace);
  addEventListener("beforeunload", savePlace);
  document.querySelector("nav")?.addEventListener("click", savePlace);
}
