// What the user has chosen. It is this tab's own, and goes with each request that depends on it.
// The server keeps a copy of each change, only so that a new tab starts from the latest.

import { Offline, get, post } from "./api.js";
import { showNotice } from "./messages.js";

let [place, held, unsaved, saving] = [null, null, {}, Promise.resolve()];

export async function loadChoices() {
  if (held) return;
  const { folder, choices } = await get("choices");
  place = `choices in ${folder}`;
  held = { ...choices, ...JSON.parse(sessionStorage[place] ?? "{}") };
  sessionStorage[place] = JSON.stringify(held);
}

export const recall = (key) => held[key] ?? {};

export function remember(key, value) {
  held[key] = unsaved[key] = value;
  sessionStorage[place] = JSON.stringify(held);
  saveChoices();
}

export const amend = (key, changes) => remember(key, { ...recall(key), ...changes });

// One request after another, so that the last change is the one that stays.
export function saveChoices() {
  saving = saving.then(async () => {
    const changes = unsaved;
    if (!Object.keys(changes).length) return;
    unsaved = {};
    await post("choices", changes).catch((error) => {
      if (error instanceof Offline) unsaved = { ...changes, ...unsaved };
      else showNotice(error.message);
    });
  });
}

// Reading options belong to a file, and dates, slots and instruments to the first of the symbols.
export const readingKey = (name) => `reading ${name}`;
export const windowKey = () => `window ${recall("bars").universe ?? recall("bars").series?.[0] ?? ""}`;
export const genesKey = (strategy) => `genes ${strategy}`;

export function chosenBars() {
  const { series = [], universe, others = {} } = recall("bars");
  const read = (name, own) => ({ name, ...recall(readingKey(name)), ...own });
  const second = ([key, { name, symbol = "" }]) => [key, read(name, { symbol, session_close: "" })];
  return {
    series: series.map((name) => read(name)),
    universe: universe ? read(universe, { symbol: "" }) : null,
    others: Object.fromEntries(Object.entries(others).map(second)),
    ...recall(windowKey()),
  };
}

// With no name, the strategy is that of the settings.
export function chosenSetup() {
  const { name = "", discover } = recall("strategy");
  if (discover) return { bars: chosenBars(), discovery: recall("discovery") };
  return { bars: chosenBars(), strategy: name, genes: recall(genesKey(name)) };
}
