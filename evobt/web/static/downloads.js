// Files of a stored run. They are fetched, so that a refusal shows in the page and is not saved.

import { unwrap } from "./api.js";
import { button, h } from "./dom.js";
import { clearErrors } from "./messages.js";

const FILES = { "best.json": "best.json", "trades.csv": "Trades CSV", "report.html": "Report" };

async function save(file, run, member) {
  clearErrors();
  const query = new URLSearchParams({ run, file, ...(member && { member }) });
  const response = await fetch(`api/runs/download?${query}`);
  if (!response.headers.has("Content-Disposition")) return unwrap(await response.json());
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: `${run}${member ? `-member-${member}` : ""}-${file}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// best.json is always the winner's.
export const downloadButtons = (run, member) =>
  Object.entries(FILES)
    .filter(([file]) => !member || file !== "best.json")
    .map(([file, label]) => button(`↓ ${label}`, () => save(file, run, member), { ariaLabel: `Download ${label}` }));
