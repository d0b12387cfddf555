// Picks the screen from the address, as in #/result/NAME, and holds the theme and the keys.

import { Offline } from "./api.js";
import { loadChoices, saveChoices } from "./choices.js";
import { button, card, fault, fill, h, heading, link } from "./dom.js";
import { clearFields, clearMessages } from "./messages.js";
import * as data from "./screens/data.js";
import * as result from "./screens/result.js";
import * as runs from "./screens/runs.js";
import * as search from "./screens/search.js";
import * as settings from "./screens/settings.js";
import * as strategy from "./screens/strategy.js";
import { watchTasks } from "./tasks.js";

const SCREENS = { data, strategy, search, result, runs, settings };
const links = [...document.querySelectorAll("nav a")];
let leaving = new AbortController();
let waiting = false; // for the server, to draw the screen

// A screen exports show(page, args, alive). `alive` is a signal that aborts when the user leaves.
async function route() {
  leaving.abort();
  leaving = new AbortController();
  const [wanted, ...args] = location.hash.slice(2).split("/");
  const name = Object.hasOwn(SCREENS, wanted) ? wanted : "data";
  for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  const title = `${name[0].toUpperCase()}${name.slice(1)}`;
  document.title = `${title} · evobt`;
  clearMessages();
  waiting = false;
  const page = h(`.screen.${name}`);
  fill(document.getElementById("page"), page);
  scrollTo(0, 0);
  const { signal } = leaving;
  try {
    await loadChoices();
    await SCREENS[name].show(page, args.map(decodeURIComponent), signal);
  } catch (error) {
    if (signal.aborted) return;
    waiting = error instanceof Offline;
    const ways = h(".row", button("Try again", route), args.length ? link("All runs", "runs") : link("Settings", "settings"));
    fill(page, heading(title), card(null, fault(error.message), ways));
  }
}

function connected(answers) {
  const banner = document.getElementById("offline");
  const back = answers && !banner.hidden;
  banner.hidden = answers;
  if (answers) saveChoices();
  if (answers && waiting) route();
  else if (back) dispatchEvent(new Event("back"));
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
  const typing = event.target.closest("input:not([type=checkbox], [type=radio]), select, textarea");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const keyed = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  const target = links[Number(event.key) - 1] ?? keyed;
  if (target) event.preventDefault();
  target?.click();
});

document.addEventListener("input", clearFields);
// A screen reads its files again when the user is "back" from an editor, or the server from a restart.
addEventListener("focus", () => document.getElementById("offline").hidden && dispatchEvent(new Event("back")));
addEventListener("hashchange", route);
const dark = matchMedia("(prefers-color-scheme: dark)").matches;
setTheme(localStorage.theme ?? (dark ? "dark" : "light"));
route();
watchTasks(connected);
