// Pick a strategy, edit its genes, and backtest it.

import { ask, get, post } from "../api.js";
import { backtestView } from "../backtest_view.js";
import { chosenSetup, genesKey, recall, remember } from "../choices.js";
import { button, card, empty, facts, field, fill, guarded, h, heading, link, next, notes, submitting } from "../dom.js";
import { geneTable } from "../gene_table.js";

export async function show(page, args, alive) {
  const [menu, editor, outcome] = [h("section.card"), h("section.card"), h(".stack")];
  const [about, said] = [h("div"), h(".stack")];
  let [turn, shown, table] = [0, null, null];

  async function drawMenu() {
    const { built_in, files, default: usual } = await get("strategy/choices");
    const current = recall("strategy").name || usual;
    const option = ({ name, summary }) => {
      const onchange = () => pick(name === usual && !listed(name) ? "" : name);
      const radio = h("input", { type: "radio", name: "strategy", ariaLabel: name, checked: name === current, onchange });
      return h("label.option", radio, h("strong", name), h("small", { title: summary }, summary));
    };
    const listed = (wanted) => [...built_in, ...files].some(({ name }) => name === wanted);
    const unlisted = [...new Set([current, usual])].filter((name) => !listed(name)).map((name) => ({ name }));
    // So that its edits are found again under its name, once another has been picked.
    if (!recall("strategy").name && listed(usual)) remember("strategy", { name: usual });
    const name = h("input", { placeholder: "my_dip" });
    const create = button("Create", async () => {
      const made = await post("strategy/new", { name: name.value || name.placeholder });
      await pick(made.name);
      await drawMenu();
      said.prepend(h("p.finding", `${made.path} is written. Edit it in any editor: it is read again when you come back.`));
    });
    fill(
      menu,
      h("h2", "Your files"),
      h(".options", [...unlisted, ...files].map(option)),
      h("small", files.length ? "From the working folder. Picking a file runs it." : "The working folder has none yet."),
      h(".fields.ending", submitting(create), field("New file", name), h(".row", create)),
      h("h2", "Built in"),
      h(".options", built_in.map(option)),
    );
    menu.querySelector(":checked")?.parentElement.scrollIntoView({ block: "nearest" });
  }

  function pick(name) {
    remember("strategy", { name });
    shown = null;
    fill(outcome);
    fill(editor, empty("Loading the strategy and its bars…"));
    return load();
  }

  // The file is read again each time. Only the latest answer is drawn.
  async function load() {
    const mine = ++turn;
    const found = await ask("strategy/load", chosenSetup()).catch(({ message }) => ({ error: message }));
    if (mine === turn && !alive.aborted) draw(found);
    return found;
  }

  function draw({ result, error, notices }) {
    if (result?.seen !== shown?.seen || !result) {
      fill(outcome); // which was of other code or settings
      if (error) fill(editor, h("p.fault", { role: "alert" }, error), h(".row", button("Try again", load), link("Data", "data")));
      else drawEditor(result);
    }
    shown = result;
    if (!result) return;
    table.showFaults(result.faults);
    fill(about, facts(result.facts));
    const folded = notes(notices, said.querySelector("details")?.open);
    fill(said, result.faults[""] && h("p.fault", { role: "alert" }, result.faults[""]), folded);
  }

  function drawEditor({ name, description, genes, constraints }) {
    const key = genesKey(chosenSetup().strategy);
    const typed = (edits) => {
      remember(key, edits);
      fill(outcome); // which was of other values
    };
    const reset = () => {
      typed({});
      shown = null;
      return load();
    };
    table = geneTable(genes, recall(key), { typed, left: load });
    const run = button("Backtest", backtest, { kind: "primary", key: "b" });
    fill(
      editor,
      h(".heading", h("h2", name), h(".row", button("Reset", reset), run)),
      (description ?? "").split("\n\n").filter(Boolean).map((text) => h("p.muted", text)),
      genes.length ? h(".text-table", submitting(run), table.element) : h("p.muted", "It has no parameters to tune."),
      constraints.length > 0 && h("p.muted", "A search keeps to ", h("code", constraints.join(", "))),
      about,
      said,
      h("small", "A backtest also covers the bars that a search would hold out, so it is a look at them. " +
        "Tune by it, and they are no longer a fair test."),
    );
  }

  async function backtest() {
    const setup = chosenSetup();
    const loaded = await load();
    const seen = loaded.result?.seen;
    const current = () => JSON.stringify(setup) === JSON.stringify(chosenSetup()) && !alive.aborted;
    if (!seen || !current()) return;
    const waiting = card(null, empty("Backtesting. A new strategy is compiled first."));
    fill(outcome, waiting);
    const { result, error, notices = [] } = await ask("strategy/backtest", { ...setup, seen }).catch(({ message }) => ({ error: message }));
    if (!waiting.isConnected) return; // an edit or another pick has come since
    const own = notices.filter((text) => !loaded.notices.includes(text)).map((text) => h("p.finding", text));
    fill(outcome, own, error ? h("p.fault", { role: "alert" }, error) : backtestView(result, alive));
    outcome.scrollIntoView({ behavior: "smooth", block: error ? "nearest" : "start" });
  }

  addEventListener("focus", guarded(load), { signal: alive }); // the user may have been in an editor
  fill(editor, empty("Loading the strategy and its bars…"));
  fill(
    page,
    heading("Strategy", "Pick the rules. Backtest their values by hand, or let a search find them.", next("Search", "search", "new")),
    h(".sidebar", menu, editor),
    outcome,
  );
  await drawMenu();
  await load();
}
