// From a result to the market: a discovery's strategies, an export, and the monitor with its refit.

import { ask, get, post } from "./api.js";
import { chart } from "./chart.js";
import { remember } from "./choices.js";
import { button, card, choice, empty, facts, fault, field, fill, guarded, h, next, stats } from "./dom.js";
import { saveAs } from "./downloads.js";
import { count } from "./format.js";
import { clearErrors, showBesideField } from "./messages.js";
import { textTable } from "./sections.js";
import { findTask, follow } from "./tasks.js";

const TOOLS = [["pine", "TradingView (Pine v6)"], ["freqtrade", "freqtrade"]];
const HOW = {
  pine: "Paste it into TradingView's Pine Editor, and add it to a chart of the same bars.",
  freqtrade: "Put the strategy in freqtrade's user_data/strategies, and start a dry run with the config.",
};
const TONES = { "on track": "gain", broken: "loss", "too early to say": "warn" };

const findings = (texts) => texts.map((text) => h("p.finding", text));
const listing = (text) => h("pre.code", { tabIndex: 0 }, text);
const fileButtons = (name, text) => [
  button("Copy", () => navigator.clipboard.writeText(text), { ariaLabel: `Copy ${name}` }),
  button(`↓ ${name}`, () => saveAs(name, new Blob([text])), { ariaLabel: `Download ${name}` }),
];

export async function discoveredView(subject) {
  const labels = ["Sharpe ratio, in-sample", "Total return", "Max drawdown", "Trades"];
  const one = ({ rule, file, code, figures, strategy }, place) => {
    const open = () => {
      remember("strategy", { name: strategy });
      location.hash = "#/strategy";
    };
    const title = h("h2", place ? "Another that trades differently" : "The winner");
    return card(
      null,
      h(".heading", title, h(".row", fileButtons(file, code), strategy && button("Open as a strategy", open))),
      h("p.rule", rule),
      stats(figures.map((text, at) => [labels[at], text])),
      h("details", { open: !place }, h("summary", "Its code"), listing(code)),
    );
  };
  const found = await get("result/discovered", subject);
  if (!found.length) return card(null, empty("The strategies' files are no longer in the run's folder."));
  return [h("p.muted", "The verdict is on the whole discovery. Tuning one of these on the same bars does not make it a fresh test."), found.map(one)];
}

export async function exportView(subject) {
  const [tool, body] = [choice(TOOLS, TOOLS[0][0], { onchange: draw }), h(".stack")];

  async function draw() {
    const [to, waiting] = [tool.value, card(null, empty("Writing the strategy…"))];
    fill(body, waiting);
    const { result, error, notices } = await ask("result/export", undefined, { ...subject, to });
    if (!body.contains(waiting)) return;
    if (error) return fill(body, fault(error));
    const file = ([name, text]) => card(null, h(".heading", h("h2", name), h(".row", fileButtons(name, text))), listing(text));
    const differences = card("Where it differs from evobt's backtest", h("ul.plain", result.differences.map((text) => h("li", text))));
    fill(body, findings(notices), h("p.muted", HOW[to]), Object.entries(result.files).map(file), result.differences.length > 0 && differences);
  }

  await draw();
  return [h(".row.controls", field("Write it for", tool)), body];
}

export async function monitorView(subject, alive) {
  const [closed, body] = [h("input", { type: "checkbox", onchange: draw }), h(".stack")];

  async function draw() {
    const waiting = card(null, empty("Replaying the winner on the bars as they are now…"));
    fill(body, waiting);
    const { result, error, notices } = await ask("result/monitor", undefined, { ...subject, closed: closed.checked });
    if (body.contains(waiting)) fill(body, findings(notices), error ? fault(error) : status(result));
  }

  await draw();
  const fresh = h("span.muted", "For newer bars, download them or upload the file again, on the ", h("a", { href: "#/data" }, "Data"), " screen.");
  const tick = h("label.row", { "data-label": "The last bar has closed" }, closed, "The last bar has closed");
  return [h(".heading", fresh, h(".row", tick, button("Look again", draw))), body, !subject.member && refitCard(subject, closed, alive)];
}

const status = ({ status, reasons, facts: known, figures, symbols, chart: course, legend }) => [
  h("section.card.verdict", h("h2.word", "Status: ", h("span", { className: TONES[status] }, status)), h("ul.plain", reasons.map((text) => h("li", text))), facts(known)),
  figures &&
    card(
      "Against the expected range",
      textTable(figures, { label: "Since the run" }),
      course && chart(course, { label: "Return, drawdown and trades since the run" }),
      h("p.muted", legend),
    ),
  symbols && card("Each symbol", h(".scroll", textTable(symbols, { label: "Symbols since the run" }))),
];

function refitCard(subject, closed, alive) {
  const { run } = subject;
  const [train, outcome] = [h("input", { placeholder: "As validated" }), h(".stack")];
  const begin = h("button", { type: "submit" }, "Refit");

  async function watch(task) {
    const [bar, words] = [h("progress", { ariaLabel: "Refit" }), h("span.muted", { role: "status" }, "Refitting")];
    const show = ({ progress: { done, planned } }) => {
      if (!planned) return;
      Object.assign(bar, { max: planned, value: done });
      words.textContent = `Refitting: generation ${count(done)} of ${count(planned)}`;
    };
    begin.disabled = true;
    fill(outcome, bar, h(".heading", words, button("Cancel", () => post(`tasks/${task.id}/cancel`))));
    const ended = await follow(task, show, alive).finally(() => (begin.disabled = false));
    if (!ended) return;
    const { result, error, notices } = ended;
    if (error) return fill(outcome, !showBesideField(error, form) && fault(error));
    fill(outcome, result ? [findings(notices), refitted(result)] : h("p.muted", "Cancelled. What it had searched is among the runs, unfinished."));
  }

  async function onsubmit(event) {
    event.preventDefault();
    clearErrors();
    await watch(await post("result/refit", { run, train: train.value, closed: closed.checked }, subject));
  }

  const form = h("form.row.controls", { onsubmit, ariaLabel: "Refit" }, field("Train on", train), begin, h("small", "The latest bars, as 6mo or 2y"));
  guarded(async () => {
    const task = await findTask("refit", run, { seen: true });
    if (task) await watch(task);
  })();
  const lead = "Repeats the search on today's bars, with the same ranges, costs and seed, as a new run. It counts as no new attempt.";
  return card("Refit", h("p.muted", lead), form, outcome);
}

const refitted = ({ run, facts: known, changes, comparison, caution, positions, orders, no_orders }) => [
  h(".heading", facts(known), next("The new run", "result", run)),
  h("h3", "Positions"),
  h("ul.plain", positions.map((text) => h("li", text))),
  h(".columns.roomy", textTable(changes.rows, { ...changes, label: "Changes" }), textTable(comparison.rows, { ...comparison, label: "Old and new" })),
  h("p.muted", caution),
  h("details", h("summary", "What the new winner wants next"), h(".stack", orders.map(facts), h("p.muted", no_orders))),
];
