// Text with a copy button: a command, or a kernel's full name.

import { button, el, notes } from "./dom.js";

/** @param {string} text */
export function copyable(text) {
  const code = el("code", {}, text);
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(code);
    // Where the clipboard is out of reach, the text is at least selected.
    const copying = navigator.clipboard?.writeText(code.textContent ?? "");
    copy.textContent = (await copying?.then(() => "Copied", () => null)) ?? "Selected";
  });
  return el("div", { class: "command" }, code, copy);
}

/**
 * A name as a heading. If it is shortened, the full name can be expanded below it.
 * @param {import("./model").Name} name @param {Element} [icon]
 */
export function nameHeading({ long, whole, is_cut }, icon) {
  const heading = el("h3", {}, icon, el("span", {}, long));
  if (long === whole) return [heading];
  const caveat = notes(is_cut ? ["This page has no room for all of it. The command's JSON has."] : []);
  return [heading, el("details", {}, el("summary", {}, "Whole name"), copyable(whole), caveat)];
}
