// Builds elements. Text only ever becomes a text node or an attribute, never markup.

/** @typedef {Record<string, string | number | boolean | null | ((event: any) => void)>} Attributes */
/** @typedef {Node | string | null | undefined | false} Child */

/**
 * Spells out the characters that would hide or reorder the text around them.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`);
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {(Child | Child[])[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== null && value !== false) element.setAttribute(name, printable(String(value)));
  }
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {...(Child | Child[])} children
 */
export function el(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * A part of the page, which the header links to.
 * @param {string} title @param {...(Child | Child[])} children
 */
export function section(title, ...children) {
  return el("section", { id: title.toLowerCase(), "aria-label": title }, el("h2", {}, title), ...children);
}

/** @param {string[]} lines */
export function notes(lines) {
  return lines.map((line) => el("p", { class: "note" }, line));
}

/** @param {string[]} lines */
export function warnings(lines) {
  const items = lines.map((line) => el("li", {}, line));
  return lines.length > 0 && el("ul", { class: "warnings", "aria-label": "Warnings" }, items);
}

/** Named values in a row. Those without a value are left out. @param {(string | null | false)[][]} pairs */
export function factList(pairs) {
  const entries = pairs.map(([name, value]) => value && el("div", {}, el("dt", {}, name), el("dd", {}, value)));
  return el("dl", { class: "facts" }, entries);
}

/** @param {string} colour A variable of the style sheet. */
export function swatch(colour) {
  return el("i", { class: "swatch", style: `background:var(${colour})` });
}

/** @param {string} label @param {() => void} action */
export function button(label, action) {
  return el("button", { type: "button", onclick: action }, label);
}
