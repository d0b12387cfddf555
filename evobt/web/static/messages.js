// Errors and notices. An error that names a field by its “label” stands beside that field, and the
// rest in a corner of the window.

const box = document.getElementById("messages");
const page = document.getElementById("page");

function add(kind, text) {
  if ([...box.children].some((each) => each.firstChild.textContent === text)) return;
  const [message, words, close] = ["div", "p", "button"].map((tag) => document.createElement(tag));
  Object.assign(message, { className: `message ${kind}`, role: kind === "error" ? "alert" : null });
  Object.assign(close, { className: "quiet", textContent: "×", ariaLabel: "Dismiss" });
  close.addEventListener("click", () => message.remove());
  words.textContent = text;
  message.append(words, close);
  box.append(message);
}

// Marks the fields that the text names, and gives the first. Only those count that are in the same
// form as the element `from`, or like it in none.
export function markFields(text, from) {
  const form = from?.closest?.("form") ?? null;
  const all = [...page.querySelectorAll("[data-label]")].filter((each) => each.closest("form") === form && !each.closest("[hidden]"));
  const named = [...text.matchAll(/“(.+?)”/g)].flatMap(([, label]) => all.filter((each) => each.dataset.label === label));
  for (const field of named) {
    field.querySelector("input, select")?.setAttribute("aria-invalid", "true");
    field.closest("details")?.setAttribute("open", "");
  }
  return named[0];
}

// False if it names no field.
export function showBesideField(text, from) {
  const field = markFields(text, from);
  if (!field) return false;
  const fault = Object.assign(document.createElement("p"), { className: "fault beside", role: "alert", textContent: text });
  field.after(fault);
  fault.scrollIntoView({ block: "nearest" });
  return true;
}

export function clearFields() {
  for (const each of page.querySelectorAll(".beside")) each.remove();
  for (const each of page.querySelectorAll("[data-label] [aria-invalid]")) each.removeAttribute("aria-invalid");
}

export function showError(error, from) {
  const text = error.message ?? String(error);
  if (!showBesideField(text, from)) add("error", text);
}

export function clearErrors() {
  clearFields();
  for (const each of box.querySelectorAll(".error")) each.remove();
}

export const showNotice = (text) => add("notice", text);
export const clearMessages = () => box.replaceChildren();
