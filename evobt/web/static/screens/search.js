// Drive the search that lives on the server. This page only gives orders and watches.

import { get, poll, post } from "../api.js";
import { chart } from "../chart.js";
import { button, card, empty, fault, fill, guarded, h, heading, link, next, stats } from "../dom.js";
import { count, number, seconds, time } from "../format.js";
import { showNotice } from "../messages.js";
import { newSearch, resumeSearch } from "../search_forms.js";
import { table } from "../table.js";
import { findTask, follow } from "../tasks.js";

const STATES = {
  preparing: "Preparing",
  stepping: "Stepping",
  running: "Running",
  paused: "Paused",
  ending: "Ending",
  finished: "Finished",
  left: "Set aside",
  failed: "Failed",
  gone: "No longer under way",
};
const OVER = ["finished", "left", "failed", "gone"];
const GONE = "evobt was restarted, or has gone on to another search. This one is among the runs, as far as it came.";
const CHART_PAUSE = 1000; // milliseconds between redrawings of a running search

// #/search/new, #/search/resume/NAME, or #/search for the latest search.
export async function show(page, [action, name], alive) {
  const search = await get("search/state");
  const live = search && !OVER.includes(search.state);
  const begun = () => location.replace("#/search");
  if (alive.aborted) return;
  if (live && action && name !== search.name) {
    showNotice(`This search is still under way. To ${name ? `resume ${name}` : "start another"}, first stop it or set it aside.`);
  }
  if (live || (search && !action)) {
    history.replaceState(null, "", "#/search"); // so that a reload finds this search
    return watch(page, search, alive);
  }
  if (action === "resume") return fill(page, await resumeSearch(name, begun));
  history.replaceState(null, "", "#/search/new");
  return newSearch(page, begun, alive);
}

async function watch(page, first, alive) {
  const { name } = first; // orders are for this search, whichever is the server's latest by then
  let search = first;
  let [stopping, orders, drawn, drawnAt] = [false, 0, null, 0];

  const order = (label, action, options) =>
    button(label, async () => {
      orders += 1;
      stopping = action === "stop";
      update(await post(`search/orders/${action}`, {}, { name }));
      orders += 1;
    }, options);
  const controls = {
    step: order("Step", "step", { key: "s" }),
    run: order("Run", "run", { key: "r", kind: "primary" }),
    pause: order("Pause", "pause", { key: "p" }),
    stop: order("Stop", "stop", { key: "X", title: "Shift+X. Store the run, and see its out-of-sample result" }),
    leave: order("Set aside", "leave", { kind: "quiet", title: "Leave it unfinished, to resume later" }),
  };
  const [lead, badge, actions] = [h("span"), h("span.badge", { role: "status" }), h(".row")];
  const [figures, said, best, sealed] = [h("div"), h(".stack"), h("div"), h("p.muted.lines")];
  const bar = h("progress", { ariaLabel: "Generations" });
  const [scores, spread] = [h("div"), h("div")];
  const body = h(
    ".stack",
    h(".watching", card("Score by generation, on the in-sample bars", scores), card("The best so far", best)),
    card("Spread of each parameter", spread),
  );
  fill(actions, Object.values(controls));
  fill(page, heading(["Search ", badge], lead, actions), card(null, figures, bar, sealed), said, body);

  function update(latest) {
    if (!latest || (latest !== first && JSON.stringify(latest) === JSON.stringify(search))) return;
    const { state, snapshot, error, notices, early_end } = (search = latest);
    badge.textContent = STATES[state];
    controls.step.disabled = !["paused", "stepping"].includes(state);
    controls.run.disabled = !["paused", "stepping", "preparing"].includes(state);
    controls.pause.disabled = state !== "running";
    controls.stop.disabled = !snapshot || state === "ending";
    controls.leave.disabled = state === "ending";
    if (OVER.includes(state)) {
      const again = Object.assign(link("New search", "search", "new"), { ariaKeyShortcuts: "n" });
      const resume = state !== "failed" && link("Resume", "search", "resume", name);
      fill(actions, again, state === "finished" ? next("Result", "result", name) : [state === "gone" && link("Runs", "runs"), resume]);
    }
    const reasons = [state === "gone" && GONE, early_end && `It stopped early: ${early_end}.`, ...notices].filter(Boolean);
    fill(said, error && fault(error), reasons.map((text) => h("p.fault.notice", text)));
    said.hidden = !said.children.length;
    body.hidden = sealed.hidden = !snapshot;
    if (!snapshot) {
      bar.hidden = state === "paused" || OVER.includes(state);
      lead.textContent = name;
      return fill(figures, empty(bar.hidden ? "No generation has been scored." : "Reading the bars and scoring a population. A new strategy is compiled first."));
    }
    lead.textContent = `${snapshot.strategy} on ${traded(snapshot)} · population ${count(snapshot.population)} · seed ${snapshot.seed}`;
    Object.assign(bar, { hidden: false, max: snapshot.generations, value: snapshot.generation });
    fill(figures, describe(snapshot, state));
    sealed.textContent = windows(snapshot, state);
    fill(best, leader(snapshot));
  }

  async function draw() {
    const generation = search.snapshot?.charted;
    const soon = search.state === "running" && performance.now() < drawnAt + CHART_PAUSE;
    if (generation == null || generation === drawn || soon) return;
    const charts = await get("search/charts", { name });
    [drawn, drawnAt] = [generation, performance.now()];
    for (const [holder, figure] of [[scores, charts?.history], [spread, charts?.spread]]) {
      holder.parentElement.hidden = !figure;
      if (!figure) continue;
      if (holder.firstChild) holder.firstChild.update(figure);
      else fill(holder, chart(figure));
    }
  }

  // The outcome is seen here. Stop, and a search that goes on to its verdict, lead to the result.
  async function conclude() {
    const task = await findTask("search", name);
    const ended = task && (await follow(task, () => {}, alive));
    if (ended?.result?.screen && (stopping || ended.result.validating)) location.hash = link("", ...ended.result.screen).hash;
  }

  update(first);
  guarded(conclude)();
  await poll(async () => {
    const before = orders;
    const latest = await get("search/state");
    if (alive.aborted) return false;
    // Or else an order's answer is newer.
    if (before === orders) update(latest?.name === name ? latest : { ...search, state: "gone" });
    if (search.state !== "gone") await draw();
    return !OVER.includes(search.state);
  }, alive, 250);
}

function traded({ symbols, portfolio }) {
  const names = symbols.length > 8 ? `${count(symbols.length)} symbols` : symbols.join(", ");
  return portfolio ? `${names} in one account` : names;
}

function describe(snapshot, state) {
  return stats([
    ["Generation", `${count(snapshot.generation)} of ${count(snapshot.generations)}`],
    [`Best ${snapshot.objectives[0]}`, snapshot.best ?? "none yet"],
    ["Backtests", count(snapshot.evaluations)],
    ["Backtests a second", count(snapshot.rate)],
    ["Time left", OVER.includes(state) ? "n/a" : seconds(snapshot.seconds_left)],
    ["Engine, device and workers", snapshot.placement],
  ]);
}

function windows({ training, held }, state) {
  const span = ([first, last]) => `${time(first)} to ${time(last)}`;
  if (!held) return `In-sample: ${span(training)}. No bars are held out.`;
  const hidden = state === "finished"
    ? "The run is stored, and counts as a look at the out-of-sample bars."
    : "The out-of-sample result stays hidden until the search ends. Stop stores the run, which counts as a look.";
  return `In-sample: ${span(training)}. Out-of-sample: ${span(held)}.\n${hidden}`;
}

function leader({ best, genes, rule }) {
  if (best == null) return empty("No candidate qualifies yet. Go on, or start again with fewer trades required or looser limits.");
  if (rule) return h("p.rule", rule);
  const columns = [
    { key: "name", label: "Parameter", text: true },
    { key: "best", label: "Best", show: (value) => h("strong", number(value)) },
    { key: "range", label: "Searched", text: true, show: (text) => h("span.muted", text) },
  ];
  return table(columns, genes, { label: "Best parameters so far", sortable: false });
}
