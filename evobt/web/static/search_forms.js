// The forms of a search: the options of a new one, and the total of one that is resumed.

import { ask, get, post } from "./api.js";
import { amend, chosenSetup, recall } from "./choices.js";
import { button, card, choice, facts, fault, field, fill, guarded, h, heading, link, notes, submitting } from "./dom.js";
import { count } from "./format.js";

// An entry counts only while the setting that it overrides is what it was, so a newer setting wins.
function entries(defaults) {
  const over = (name) => JSON.stringify(defaults[name] ?? null);
  return {
    of: (name) => (recall("search")[name]?.over === over(name) ? recall("search")[name].text : ""),
    keep: (name, text) => amend("search", { [name]: { text, over: over(name) } }),
  };
}

export async function newSearch(page, begun, alive) {
  let shown;

  // The strategy and the settings are read again, and the form is drawn if they have changed.
  async function refresh() {
    const setup = chosenSetup();
    const { result, error, notices } = await ask("search/options", setup);
    if (alive.aborted || (result && result.seen === shown)) return;
    shown = result?.seen;
    if (result) return fill(page, searchForm(result, notices, start(setup)));
    const ways = h(".row", button("Try again", refresh), link("Data", "data"), link("Strategy", "strategy"), link("Settings", "settings"));
    fill(page, heading("Search"), card(null, fault(error), ways));
  }

  const start = (setup) => async (options, to_verdict) => {
    try {
      await post("search/start", { setup: { ...setup, seen: shown }, options, to_verdict });
    } catch (error) {
      await refresh();
      throw error;
    }
    if (!alive.aborted) begun();
  };

  addEventListener("back", guarded(refresh), { signal: alive });
  fill(page, heading("Search", "Loading the strategy and its bars…"));
  await refresh();
}

function searchForm({ name, facts: known, searched, apart, defaults, objectives, metrics }, notices, start) {
  const typed = entries(defaults);
  const inputs = {};
  function option(name, label, hint, unset) {
    const placeholder = unset && !(defaults[name] > 0 || defaults[name] === 0) ? unset : String(defaults[name]);
    inputs[name] = h("input", { type: "text", value: typed.of(name), placeholder, oninput: ({ target }) => typed.keep(name, target.value) });
    return field(label, inputs[name], hint);
  }

  // In the order in which they were ticked, since the first one leads.
  let chosen = typed.of("objective") ? typed.of("objective").split(",") : objectives;
  const objective = () => (chosen.join() === objectives.join() ? "" : chosen.join());
  const order = h("small");
  const label = (name) => metrics[name] ?? name;
  function tell() {
    order.textContent = chosen[1]
      ? `The search finds the Pareto front of these. Its progress shows the first: ${label(chosen[0])}.`
      : chosen[0] ? "Tick several for a Pareto front." : `With none ticked, it is ${objectives.map(label).join(", ")}.`;
  }
  const ticks = [...new Set([...Object.keys(metrics), ...objectives, ...chosen])].map((name) => {
    const onchange = ({ target }) => {
      chosen = target.checked ? [...chosen, name] : chosen.filter((each) => each !== name);
      typed.keep("objective", objective());
      tell();
    };
    return h("label.row", h("input", { type: "checkbox", checked: chosen.includes(name), onchange }), label(name));
  });
  tell();
  const onchange = ({ target }) => typed.keep("combine", target.value);
  if (apart) inputs.combine = choice(["mean", "worst"], typed.of("combine") || defaults.combine, { onchange });

  function begin(toVerdict) {
    const given = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
    return start({ ...given, objective: objective() }, toVerdict);
  }

  const whole = button("Search and validate", () => begin(true), { kind: "primary", key: "g", title: "Run to the end, and then give a verdict" });
  const stepwise = button("Initialize population", () => begin(false), { key: "i", title: "Score one generation, and then step or run by hand" });
  return [
    heading("Search", "The defaults suit a first search. They and the costs come from Settings.", stepwise, whole),
    card(name, facts([...known, ["Searched", searched]]), notes(notices)),
    h(
      ".columns",
      submitting(whole),
      card(
        "How long",
        h(
          ".fields",
          option("population", "Population", "Candidates in a generation"),
          option("generations", "Generations", "You can stop sooner"),
          option("seed", "Seed", "One seed, one result", "Drawn"),
          option("patience", "Patience", "Generations with no gain", "none"),
          option("time_limit", "Time limit (s)", null, "none"),
        ),
      ),
      card("Objectives", h(".fields", { "data-label": "Objectives" }, ticks), order),
      card(
        "What qualifies",
        h(
          ".fields",
          option("min_trades", "Fewest trades", "On the in-sample bars"),
          option("require", "Limits", "As max_drawdown<0.2", "none"),
          apart && field("Score of several symbols", inputs.combine, "They are traded apart"),
        ),
      ),
      card(
        "The test",
        h(".fields", option("holdout", "Hold-out", "Share of the bars, 0 to 1")),
        h("p.muted", "The search never sees these last bars. The winner's result on them stays hidden until the search ends."),
      ),
    ),
  ];
}

export async function resumeSearch(name, begun) {
  const run = await get("search/stored", { name });
  const planned = run.generations;
  const extending = run.finished && !run.damaged;
  const total = h("input", { type: "text", value: extending ? 2 * planned : planned });
  async function resume() {
    const generations = total.value.trim() === String(planned) ? "" : total.value;
    await post("search/resume", { name, generations });
    if (total.isConnected) begun();
  }
  const action = run.damaged ? "Mend" : run.finished ? "Extend" : "Resume";
  const start = button(action, resume, { kind: "primary" });
  const reached = run.finished ? "It is finished" : `It has had ${count(run.generation ?? 0)} of ${count(planned)} generations`;
  return [
    heading(name, `${run.strategy}, seed ${run.seed}. ${reached}.`, link("All runs", "runs")),
    card(
      `${action} this run`,
      h(".fields", submitting(start), field("Generations", total, "The new total")),
      run.damaged && h("p.warn", "Some of its files are damaged or missing. They are written again when the search ends."),
      extending
        ? h("p.warn", "Its result and its verdict stay until the longer search ends. Its out-of-sample result is known, so if that is why you search on, the hold-out is no longer an unbiased test.")
        : h("p.muted", "It goes on from its last checkpoint, to the result that it would have had with no break."),
      h(".row", start),
    ),
  ];
}
