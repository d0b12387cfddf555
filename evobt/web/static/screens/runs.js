// The stored runs, and two of them side by side: #/runs, #/runs/compare/A/B.

import { get } from "../api.js";
import { button, card, command, empty, fill, h, heading, link } from "../dom.js";
import { downloadButtons } from "../downloads.js";
import { time } from "../format.js";
import { textTable, unfinishedExtension, verdictBadges } from "../sections.js";
import { table } from "../table.js";

const STATE_TONES = { finished: "muted", running: "gain", interrupted: "warn" };

export async function show(page, [action, a, b]) {
  if (action === "compare") return compare(page, a, b);
  const { folder, runs, legend } = await get("runs");
  if (!runs.length) {
    const first = empty(`There are no runs in the folder “${folder}” yet.`, link("Start a search", "search"));
    return fill(page, heading("Runs"), card(null, first));
  }
  const ticked = new Set();
  const both = () => (location.hash = link("", "runs", "compare", ...ticked).hash);
  const comparing = button("Compare", both, { kind: "primary", key: "c", disabled: true });

  function tick(name, run) {
    const onchange = ({ target }) => {
      ticked[target.checked ? "add" : "delete"](name);
      comparing.disabled = ticked.size !== 2;
    };
    const [checked, disabled] = [ticked.has(name), run.state !== "finished"];
    const box = h("input", { type: "checkbox", ariaLabel: `Compare ${name}`, checked, disabled, onchange });
    const words = disabled ? name : h("a", { href: link("", "result", name).hash }, name);
    return h("span.named", box, h(".brief", { title: name }, words));
  }

  const brief = (text) => h(".brief", { title: text }, text);
  const state = (word) => h("span", { className: STATE_TONES[word] ?? "loss" }, word);
  const columns = [
    { key: "name", label: "Run", text: true, show: tick },
    { key: "created", label: "Made (UTC)", text: true, show: time },
    { key: "state", label: "State", text: true, show: state },
    { key: "verdict", label: "Verdict", text: true, show: (_, run) => verdictBadges(run) },
    { key: "strategy", label: "Strategy", text: true, show: brief },
    { key: "data", label: "Data", text: true, show: brief },
    { key: "objective", label: "Objective", text: true, show: brief },
    { key: "train_score", label: "In-sample", show: (_, run) => run.train },
    { key: "holdout_score", label: "Out-of-sample", show: (_, run) => run.holdout },
  ];
  const picked = h("div");
  const pick = (run) => fill(picked, details(run));
  const lead = "Pick a run for its files and its command, or tick two to compare them.";
  fill(page, heading("Runs", lead, comparing), card(null, table(columns, runs, { label: "Runs", pick }), legend && h("p.warn", legend)), picked);
  page.querySelector("tr.pickable").click();
}

function details({ name, state, problem, repeat, extending_to, holdout_warnings }) {
  const actions = {
    finished: [link("Open", "result", name), link(extending_to ? "Resume" : "Extend", "search", "resume", name), downloadButtons({ run: name })],
    interrupted: link("Resume", "search", "resume", name),
    damaged: link("Mend", "search", "resume", name),
    running: [h("span.muted", "Its search is going on."), link("Search", "search")],
  };
  const warnings = [...holdout_warnings, extending_to && unfinishedExtension(extending_to)].filter(Boolean);
  const said = [problem && h("p.loss", problem), warnings.map((text) => h("p.warn", text))];
  return card(name, said, h(".row", actions[state]), !problem && repeating(repeat));
}

const repeating = (text) =>
  text ? [h("p.muted", "This command repeats it:"), command(text)] : h("p.muted", "No command repeats it: its files were read in different ways, or part of it was given in Python.");

async function compare(page, a, b) {
  const { runs, tables, caveats } = await get("runs/compare", { a, b });
  const side = (run, at) =>
    card(`${"AB"[at]}: ${run.name}`, h(".heading", h("span", `${run.strategy} on ${run.data}`), h(".row", verdictBadges(run), link("Open", "result", run.name))));
  const again = (run, at) => card(`Repeat ${"AB"[at]}`, repeating(run.repeat));
  const part = ({ title, rows, exact }) =>
    card(title, rows.length > 1 ? textTable(rows, { label: title, exact }) : h("p.muted", "None."));
  fill(
    page,
    heading("Two runs compared", null, link("All runs", "runs")),
    caveats.map((text) => h("p.warn", text)),
    h(".columns.pair", runs.map(side), tables.slice(0, 2).map(part)),
    h(".stack.pair", tables.slice(2).map(part)),
    h(".columns.pair", runs.map(again)),
  );
}
