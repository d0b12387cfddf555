// Picks the screen from the address, as in #/result/NAME, and holds the theme and the keys.

import { clearMessages, showError } from "./messages.js";

const links = [...document.querySelectorAll("nav a")];
const names = links.map((link) => link.hash.slice(2));
let leaving = new AbortController();

// A screen exports show(page, args, alive). `alive` is a signal that aborts when the user leaves.
async function route() {
  leaving.abort();
  leaving = new AbortController();
  const [wanted, ...args] = location.hash.slice(2).split("/");
  const name = names.includes(wanted) ? wanted : names[0];
  for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  document.title = `${name[0].toUpperCase()}${name.slice(1)} · evobt`;
  clearMessages();
  const page = document.createElement("div");
  page.className = `screen ${name}`;
  document.getElementById("page").replaceChildren(page);
  const { signal } = leaving;
  try {
    const { show } = await import(`./screens/${name}.js`);
    await show(page, args.map(decodeURIComponent), signal);
  } catch (error) {
    if (!signal.aborted) showError(error);
  }
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  document.getElementById("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
  document.dispatchEvent(new Event("theme"));
}

document.getElementById("theme").addEventListener("click", () => {
  localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  setTheme(localStorage.theme);
});

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, select, textarea");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  const target = links[Number(event.key) - 1] ?? button;
  if (target) event.preventDefault();
  target?.click();
});

addEventListener("hashchange", route);
const dark = matchMedia("(prefers-color-scheme: dark)").matches;
setTheme(localStorage.theme ?? (dark ? "dark" : "light"));
route();
