// Errors and notices, in a corner of the window.

const box = document.getElementById("messages");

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

export const showError = (error) => add("error", error.message ?? String(error));
export const showNotice = (text) => add("notice", text);
export const clearMessages = () => box.replaceChildren();
export const clearErrors = () => box.querySelectorAll(".error").forEach((each) => each.remove());
