// Drive the search that lives on the server. This page only gives orders and watches.

import { get, poll, post } from "../api.js";
import { chart } from "../chart.js";
import { button, card, empty, fill, guarded, h, heading, link, stats } from "../dom.js";
import { count, number, seconds, time } from "../format.js";
import { showNotice } from "../messages.js";
import { newSearch, resumeSearch } from "../search_forms.js";
import { table } from "../table.js";

const STATES = {
  preparing: "Preparing",
  stepping: "Stepping",
  running: "Running",
  paused: "Paused",
  ending: "Ending",
  finished: "Finished",
  left: "Set aside",
  failed: "Failed",
};
const OVER = ["finished", "left", "failed"];
const CHART_PAUSE = 1000; // milliseconds between redrawings of a running search

// #/search, #/search/new, or #/search/resume/NAME.
export async function show(page, [action, name], alive) {
  const search = await get("search/state");
  const live = search && !OVER.includes(search.state);
  if (action === "resume" && !live) {
    return fill(page, await resumeSearch(name, () => location.replace("#/search")));
  }
  if (action === "resume" && name !== search.name) {
    showNotice(`To resume ${name}, first stop this search or set it aside.`);
  }
  return live || (search && action !== "new") ? watch(page, search, alive) : ask(page, alive);
}

async function ask(page, alive, error) {
  const form = await newSearch((search) => void guarded(watch)(page, search, alive));
  fill(page, form[0], error && h("p.fault", { role: "alert" }, error), form.slice(1));
}

async function watch(page, first, alive) {
  if (alive.aborted) return;
  window.history.replaceState(null, "", "#/search"); // so that a reload finds this search
  let search = first;
  let [stopping, orders, drawn, drawnAt] = [false, 0, null, 0];

  const order = (label, name, options) =>
    button(label, async () => {
      orders += 1;
      stopping = name === "stop";
      update(await post(`search/orders/${name}`));
      orders += 1;
    }, options);
  const controls = {
    step: order("Step", "step", { key: "s" }),
    run: order("Run", "run", { key: "r", kind: "primary" }),
    pause: order("Pause", "pause", { key: "p" }),
    stop: order("Stop", "stop", { key: "X", title: "Shift+X. Store the run, and see its held-out result" }),
    leave: order("Set aside", "leave", { kind: "quiet", title: "Leave it unfinished, to resume later" }),
  };
  const again = async (error) => {
    await post("search/forget");
    await ask(page, alive, error);
  };
  const [lead, badge, actions] = [h("span"), h("span.badge", { role: "status" }), h(".row")];
  const [figures, said, best, sealed] = [h("div"), h(".stack"), h("div"), h("p.muted.lines")];
  const bar = h("progress", { ariaLabel: "Generations" });
  const [history, spread] = [h("div"), h("div")];
  const body = h(
    ".stack",
    h(".watching", card("Score by generation, on the training bars", history), card("Best parameters so far", best)),
    card("Spread of each gene", spread),
  );
  fill(actions, Object.values(controls));
  fill(page, heading(["Search ", badge], lead, actions), card(null, figures, bar, sealed), said, body);

  function update(latest) {
    if (!latest || (latest !== first && JSON.stringify(latest) === JSON.stringify(search))) return;
    const { state, snapshot, error, notices, name } = (search = latest);
    badge.textContent = STATES[state];
    controls.step.disabled = !["paused", "stepping"].includes(state);
    controls.run.disabled = !["paused", "stepping", "preparing"].includes(state);
    controls.pause.disabled = state !== "running";
    controls.stop.disabled = !snapshot || state === "ending";
    controls.leave.disabled = state === "ending";
    if (OVER.includes(state)) {
      const next = state === "finished" ? link("See the result", "result", name) : link("Resume", "search", "resume", name);
      next.classList.add("primary");
      fill(actions, button("New search", () => again(), { key: "n" }), next);
    }
    fill(said, error && h("p.fault", { role: "alert" }, error), notices.map((text) => h("p.fault.notice", text)));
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
    const charts = await get("search/charts");
    [drawn, drawnAt] = [generation, performance.now()];
    for (const [holder, figure] of [[history, charts?.history], [spread, charts?.spread]]) {
      holder.parentElement.hidden = !figure;
      if (!figure) continue;
      if (holder.firstChild) holder.firstChild.update(figure);
      else fill(holder, chart(figure));
    }
  }

  update(first);
  await poll(async () => {
    const before = orders;
    const latest = await get("search/state");
    if (alive.aborted) return false;
    if (!latest || latest.state === "failed") {
      await again(latest?.error);
      return false;
    }
    if (before === orders) update(latest); // or else an order's answer is newer
    if (stopping && search.state === "finished") {
      location.hash = `#/result/${encodeURIComponent(search.name)}`;
      return false;
    }
    await draw();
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
  if (!held) return `Training on ${span(training)}. No bars are held out.`;
  const hidden = state === "finished"
    ? "The run is stored, and counts as a look at the held-out bars."
    : "The held-out result stays hidden until the search ends. Stop stores the run, which counts as a look.";
  return `Training on ${span(training)}. Held out: ${span(held)}.\n${hidden}`;
}

function leader({ best, genes }) {
  if (best == null) return empty("No candidate qualifies yet. Go on, or start again with fewer trades required or looser limits.");
  const columns = [
    { key: "name", label: "Gene", text: true },
    { key: "best", label: "Best", show: (value) => h("strong", number(value)) },
    { key: "range", label: "Searched", text: true, show: (text) => h("span.muted", text) },
  ];
  return table(columns, genes, { label: "Best parameters so far", sortable: false });
}
