// Elements are built, never parsed from strings, so a user's text stays text.

import { clearErrors, showError } from "./messages.js";

// h("a.quiet", { href }, "text", [more]). Null and false are left out.
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const options = parts[0]?.constructor === Object ? parts.shift() : {};
  fill(element, ...parts);
  for (const [name, value] of Object.entries(options)) {
    if (value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), guarded(value));
    else if (name in element && name !== "list") element[name] = value;
    else element.setAttribute(name, value);
  }
  return element;
}

export function fill(element, ...parts) {
  element.replaceChildren(...parts.flat(Infinity).filter((part) => part != null && part !== false));
  return element;
}

// A handler whose failure shows in the page.
export function guarded(action) {
  return async (...args) => {
    try {
      await action(...args);
    } catch (error) {
      showError(error, args[0]?.target);
    }
  };
}

// A button that is busy while its action runs. `key` is a shortcut.
export function button(label, action, { kind = "", key, ...options } = {}) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    if (!element.closest("#corner")) clearErrors();
    try {
      await action();
    } finally {
      element.ariaBusy = null;
    }
  };
  const all = { type: "button", className: kind, onclick, "aria-keyshortcuts": key, ...options };
  const element = h("button", all, label, key && h("kbd", { ariaHidden: "true" }, key));
  return element;
}

export const heading = (title, lead, ...actions) =>
  h("header.heading", h("div", h("h1", title), lead && h("p.muted", lead)), h(".row", actions));

export const card = (title, ...content) => h("section.card", title && h("h2", title), content);

export const field = (label, control, hint) =>
  h("label.field", { "data-label": label }, h("span", label), control, hint && h("small", hint));

// For an element in which Enter in any text field presses the button.
export const submitting = (action) => ({
  onkeydown(event) {
    if (event.key === "Enter" && event.target.type === "text") action.click();
  },
});

// From [label, text] pairs.
export const facts = (pairs) => pairs.length > 0 && h("dl.facts", pairs.map(([label, text]) => [h("dt", label), h("dd", text)]));

export const findings = (texts) => texts.map((text) => h("p.finding", text));

// Notices that would come with each edit, folded so that they cover nothing.
export const notes = (texts, open = false) =>
  texts.length > 0 &&
  h(
    "details.finding",
    { open },
    h("summary", texts.length > 1 ? `${texts.length} notices: ` : "Notice: ", h("span.first", texts[0])),
    h(".stack", texts.map((text) => h("p", text))),
  );

// Options are strings, or [value, label] pairs.
export function choice(options, value, more = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", { value, ...more }, pairs.map(([value, text]) => h("option", { value }, text)));
}

// Figures in a row, from [label, text, tone]. A tone is "gain" or "loss".
export const stats = (items) =>
  h(
    "dl.stats",
    items.map(([label, text, tone]) => h("div", h("dt", label), h("dd", { className: tone }, text))),
  );

export const fault = (text) => h("p.fault", { role: "alert" }, text);

export const empty = (text, ...actions) => h(".empty", h("p", text), h(".row", actions));

export const link = (label, screen, ...args) =>
  h("a.button", { href: ["#", screen, ...args.map(encodeURIComponent)].join("/") }, label);

// The way on, to the next step.
export const next = (label, ...place) => Object.assign(link(`Next: ${label}`, ...place), { className: "button primary" });

export const command = (text) =>
  h(
    ".command",
    h("code", text),
    button("Copy", () => navigator.clipboard.writeText(text), { kind: "quiet" }),
  );
