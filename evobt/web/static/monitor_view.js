// A stored run on the bars since: its status, and a refit.

import { ask, post } from "./api.js";
import { chart } from "./chart.js";
import { button, card, empty, facts, fault, field, fill, findings, guarded, h, next } from "./dom.js";
import { count } from "./format.js";
import { clearErrors, showBesideField } from "./messages.js";
import { textTable } from "./sections.js";
import { findTask, follow } from "./tasks.js";

const TONES = { "on track": "gain", broken: "loss", "too early to say": "warn" };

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
