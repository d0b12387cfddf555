// The Settings screen. It edits .env, which the commands read too.

import { get, post } from "../api.js";
import { button, card, choice, fault, field, fill, findings, h, heading, stats } from "../dom.js";
import { count } from "../format.js";
import { showBesideField } from "../messages.js";

const SECRET = "POLYGON_API_KEY";
// [key, label, hint, what an empty value means if it has no default]
const GROUPS = {
  Acceleration: [
    ["EVOBT_DEVICE", "Device"],
    ["EVOBT_ENGINE", "Engine"],
    ["EVOBT_WORKERS", "Workers", "Processes that score", "Automatic"],
    ["EVOBT_FALLBACK", "Fall back to the CPU", "If a GPU is missing or fails"],
    ["EVOBT_WORKER_VRAM_GB", "GPU memory (GB)", "For each worker"],
    ["EVOBT_WORKER_TIMEOUT", "Worker timeout (s)", "For one batch", "Automatic"],
  ],
  Costs: [
    ["BACKTEST_FEE_BP", "Commission (bp)", "Of each fill: 5 is 0.05%"],
    ["BACKTEST_SLIPPAGE_BP", "Slippage (bp)"],
    ["BACKTEST_CAPITAL", "Capital", "At the start"],
    ["BACKTEST_MAKER_FEE_BP", "Maker commission (bp)", "Limit entries and targets", "As commission"],
    ["BACKTEST_TAKER_FEE_BP", "Taker commission (bp)", "All other fills", "As commission"],
    ["BACKTEST_LONG_RATE_PCT", "Long rate (% a year)", "Borrowing or funding"],
    ["BACKTEST_SHORT_RATE_PCT", "Short rate (% a year)", "Below zero, you are paid"],
  ],
  "Genetic algorithm": [
    ["GA_POPULATION_SIZE", "Population", "Candidates a generation"],
    ["GA_GENERATIONS", "Generations"],
    ["GA_OBJECTIVE", "Objectives", "Or FILE.py:function"],
    ["GA_MIN_TRADES", "Fewest trades", "On the in-sample bars"],
    ["GA_HOLDOUT", "Hold-out", "Share that no search sees"],
    ["GA_SEED", "Seed", "One seed, one result", "Drawn"],
    ["GA_PATIENCE", "Patience", "Generations with no gain", "No limit"],
    ["GA_TIME_LIMIT", "Time limit (s)", null, "No limit"],
    ["GA_MUTATION_RATE", "Mutation rate", "The chance for each parameter"],
    ["GA_SIGMA", "Mutation size", "Share of a parameter's range"],
    ["GA_ELITE_FRACTION", "Elite (share)", "The best, who live on"],
    ["GA_TOURNAMENT_SIZE", "Tournament size", "More converges sooner"],
  ],
};

// What is typed and not yet saved outlasts a visit to another screen, and but for the key a reload.
let unsaved = JSON.parse(sessionStorage.settings ?? "{}");

export async function show(page) {
  let state = await get("settings");
  const controls = new Map();
  const [form, machine, trouble] = [h(".columns", { oninput: noteChanges, onkeydown }), h(".stack"), h(".stack")];
  const status = h("span.muted", { role: "status" });

  function noteChanges() {
    const changed = [...controls].filter(([key, { value }]) => value !== state.settings[key].value);
    keep(Object.fromEntries(changed.map(([key, { value }]) => [key, value])));
  }

  function keep(changes) {
    unsaved = changes;
    sessionStorage.settings = JSON.stringify({ ...changes, [SECRET]: undefined });
    discard.hidden = !Object.keys(changes).length;
    fill(status, !discard.hidden && h("span.warn", "Not saved, so not in force"));
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    event.preventDefault();
    saving.click();
  }

  async function save(changes) {
    state = await post("settings", changes);
    keep(Object.fromEntries(Object.entries(unsaved).filter(([key, value]) => key === SECRET ? !(key in changes) : changes[key] !== value)));
    draw();
    if (discard.hidden) fill(status, "Saved");
    await drawMachine();
  }

  function control(key, unset) {
    const { default: usual, choices } = state.settings[key];
    const value = unsaved[key] ?? state.settings[key].value;
    if (key === SECRET) return h("input", { type: "password", value, autocomplete: "off", placeholder: unset });
    const input = h("input", { value, placeholder: String(usual ?? unset), autocomplete: "off" });
    if (!choices) return input;
    if (key !== "GA_OBJECTIVE") {
      return choice([["", `Default (${usual})`], ...new Set([...choices, value || choices[0]])], value);
    }
    input.setAttribute("list", "objectives");
    return input;
  }

  function setting([key, label, hint, unset]) {
    const { outranked } = state.settings[key];
    controls.set(key, Object.assign(control(key, unset), { name: key, title: key }));
    return field(label, controls.get(key), outranked ? h("span.warn", `${outranked} outranks this.`) : hint);
  }

  function draw() {
    const focused = document.activeElement?.name;
    const group = (name, ...more) => card(name, h(".fields", GROUPS[name].map(setting)), more);
    const { saved } = state.settings[SECRET];
    const hint = "For downloads from Polygon. It is never shown again.";
    const key = card(
      "API key",
      setting([SECRET, "Polygon key", hint, saved ? "A key is saved. Type another to replace it." : "None is saved"]),
      saved && h(".row", button("Remove the key", () => save({ [SECRET]: "" }))),
    );
    const objectives = state.settings.GA_OBJECTIVE.choices.map((value) => h("option", { value }));
    const search = group("Genetic algorithm", h("datalist", { id: "objectives" }, objectives));
    fill(form, h(".stack", group("Acceleration", machine), group("Costs")), h(".stack", search, key));
    controls.get(focused)?.focus();
    noteChanges();
    fill(trouble, state.problem && !showBesideField(state.problem) && fault(state.problem));
  }

  async function drawMachine() {
    fill(machine, describeMachine(await get("settings/hardware")));
  }

  const saving = button("Save", () => save(unsaved), { kind: "primary", key: "s" });
  const discard = button("Discard", () => [keep({}), draw()], { kind: "quiet" });
  const lead = `Saved in ${state.file}, which the commands read too. An empty field takes its default.`;
  fill(page, heading("Settings", lead, status, discard, saving), trouble, form);
  draw();
  await drawMachine();
}

function describeMachine({ cores, memory, gpus, gpu_problem, plan, problem, stopped, cluster }) {
  const gigabytes = ({ total }) => `${(total / 2 ** 30).toFixed(0)} GB`;
  const cards = gpus.map((gpu, place) => [`GPU ${place}`, `${gpu.name}, ${gigabytes(gpu)}`]);
  const workers = plan?.workers > 1 ? `, ${count(plan.workers)} workers` : "";
  const local = plan && !stopped ? `${plan.engine} on ${plan.device}${workers}` : "Nothing: it would stop";
  const causes = new Set([problem, gpu_problem, plan?.fallback?.cause, plan?.worker_cap]);
  return [
    stats([
      ["CPU", `${count(cores)} ${cores === 1 ? "core" : "cores"}, ${gigabytes(memory)}`],
      ...(cards.length ? cards : [["GPU", "None found"]]),
      ["A search would use", cluster ? `The cluster at ${cluster}` : local],
    ]),
    findings([...causes].filter(Boolean)),
  ];
}
