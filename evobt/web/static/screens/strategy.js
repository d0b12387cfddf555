// Pick a strategy, edit its genes, and backtest it. Or set up a discovery, which has none to start from.

import { attempt, get, post } from "../api.js";
import { backtestView } from "../backtest_view.js";
import { amend, chosenSetup, genesKey, recall, remember } from "../choices.js";
import { discoveryForm } from "../discovery_form.js";
import { button, card, empty, facts, fault, field, fill, findings, guarded, h, heading, link, next, notes, submitting } from "../dom.js";
import { exportView } from "../export_view.js";
import { geneTable } from "../gene_table.js";
import { clearFields, showBesideField } from "../messages.js";

const DISCOVER = "Discover rules";

export async function show(page, args, alive) {
  const [menu, editor, outcome] = [h("section.card"), h("section.card"), h(".stack")];
  const [about, said] = [h("div"), h(".stack")];
  let [turn, shown, table, offered] = [0, null, null, null];

  async function drawMenu() {
    const { built_in, files, default: usual } = (offered = await get("strategy/choices"));
    const { discover } = recall("strategy");
    const current = recall("strategy").name || usual;
    const option = ({ name, summary }) => {
      const onchange = () => pick({ name: name === usual && !listed(name) ? "" : name });
      const radio = h("input", { type: "radio", name: "strategy", ariaLabel: name, checked: !discover && name === current, onchange });
      return h("label.option", radio, h("strong", name), h("small", { title: summary }, summary));
    };
    const listed = (wanted) => [...built_in, ...files].some(({ name }) => name === wanted);
    const unlisted = [...new Set([current, usual])].filter((name) => !listed(name)).map((name) => ({ name }));
    // So that its edits are found again under its name, once another has been picked.
    if (!recall("strategy").name && listed(usual)) amend("strategy", { name: usual });
    const name = h("input", { placeholder: "my_dip" });
    const create = button("Create", async () => {
      const made = await post("strategy/new", { name: name.value || name.placeholder });
      await pick({ name: made.name });
      await drawMenu();
      said.prepend(h("p.finding", `${made.path} is written. Edit it in any editor: it is read again when you come back.`));
    });
    fill(
      menu,
      h(
        "label.option",
        h("input", { type: "radio", name: "strategy", ariaLabel: DISCOVER, checked: Boolean(discover), onchange: () => pick({ discover: true }) }),
        h("strong", DISCOVER),
        h("small", "No idea yet? Search rules as well as their numbers."),
      ),
      h("h2", "Your files"),
      h(".options", [...unlisted, ...files].map(option)),
      h("small", files.length ? "From the working folder. Picking a file runs it." : "The working folder has none yet."),
      h(".fields.ending", submitting(create), field("New file", name), h(".row", create)),
      h("h2", "Built in"),
      h(".options", built_in.map(option)),
    );
    menu.querySelector(":checked")?.parentElement.scrollIntoView({ block: "nearest" });
  }

  function pick(strategy) {
    remember("strategy", strategy);
    return open();
  }

  function open() {
    shown = null;
    for (const each of [outcome, about, said]) fill(each);
    const lead = "It searches entries of a few conditions, with exits, and writes the winner as a short strategy. " +
      "Among so many rules some always look good, so its verdict is on the whole discovery.";
    if (recall("strategy").discover) fill(editor, h("h2", DISCOVER), h("p.muted", lead), discoveryForm(offered, load), about, said);
    else fill(editor, empty("Loading the strategy and its bars…"));
    return load();
  }

  // The file is read again each time. Only the latest answer is drawn.
  async function load() {
    const mine = ++turn;
    const found = await attempt("strategy/load", chosenSetup());
    if (mine === turn && !alive.aborted) draw(found);
    return found;
  }

  function draw({ result, error, notices }) {
    if (recall("strategy").discover) {
      clearFields();
      fill(about, result && facts(result.facts));
      return fill(said, error ? !showBesideField(error) && fault(error) : notes(notices));
    }
    if (result?.seen !== shown?.seen || !result) {
      fill(outcome); // which was of other code or settings
      if (error) fill(editor, fault(error), h(".row", button("Try again", load), link("Data", "data")));
      else drawEditor(result);
    }
    shown = result;
    if (!result) return;
    table.showFaults(result.faults);
    fill(about, facts(result.facts));
    const folded = notes(notices, said.querySelector("details")?.open);
    fill(said, result.faults[""] && fault(result.faults[""]), folded);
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
    const { result, error, notices } = await attempt("strategy/backtest", { ...setup, seen });
    if (!waiting.isConnected) return; // an edit or another pick has come since
    const own = findings(notices.filter((text) => !loaded.notices.includes(text)));
    fill(outcome, own, error ? fault(error) : backtestView(result, alive, { more: { Export: () => exportView(result) } }));
    outcome.scrollIntoView({ behavior: "smooth", block: error ? "nearest" : "start" });
  }

  addEventListener("back", guarded(load), { signal: alive });
  fill(
    page,
    heading("Strategy", "Pick the rules. Backtest their values by hand, or let a search find them.", next("Search", "search", "new")),
    h(".sidebar", menu, editor),
    outcome,
  );
  await drawMenu();
  await open();
}
