// Files of a stored run. They are fetched, so that a refusal shows in the page and is not saved.

import { send, unwrap } from "./api.js";
import { button, h } from "./dom.js";

const FILES = { "best.json": "best.json", "trades.csv": "Trades CSV", "report.html": "Report" };

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function save(file, subject, chosen) {
  const response = await send("runs/download", chosen, { ...subject, file });
  if (!response.headers.has("Content-Disposition")) return unwrap(await response.json());
  saveAs(`${subject.run}${subject.member ? `-member-${subject.member}` : ""}-${file}`, await response.blob());
}

// `chosen` has the benchmark and the heatmap on screen, for the report. best.json is always the winner's.
export const downloadButtons = (subject, chosen = {}) =>
  Object.entries(FILES)
    .filter(([file]) => !subject.member || file !== "best.json")
    .map(([file, label]) => button(`↓ ${label}`, () => save(file, subject, chosen), { ariaLabel: `Download ${label}` }));
