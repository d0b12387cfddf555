// A stored run: #/result/NAME, #/result/NAME/MEMBER/TAB, or with no name the latest that is finished.

import { get } from "../api.js";
import { backtestView } from "../backtest_view.js";
import { chart } from "../chart.js";
import { card, command, empty, facts, fill, h, heading, link } from "../dom.js";
import { downloadButtons } from "../downloads.js";
import { discoveredView, exportView } from "../export_view.js";
import { monitorView } from "../monitor_view.js";
import { heatmapView } from "../report_view.js";
import { unfinishedExtension } from "../sections.js";
import { table } from "../table.js";
import { validationView } from "../validation_view.js";

const UNFINISHED = "This run is not finished, so it has no winner or out-of-sample result to show.";

export async function show(page, [name, number, tab], alive) {
  const found = await get("result/run", { run: name || null, member: number || null });
  if (!found) {
    const first = empty("No search has finished yet. Its result will be here.", link("Start a search", "search"));
    return fill(page, heading("Result"), card(null, first));
  }
  const { run, member, state, lead, cautions, front, repeat, extending_to, discovery, facts: known } = found;
  if (state !== "finished") {
    const next = state === "running" ? link("Search", "search") : link("Resume", "search", "resume", run);
    return fill(page, heading(run, lead), card(null, empty(UNFINISHED, next)));
  }
  const subject = { run, member, made: found.made };
  const chosen = {}; // the benchmark and the heatmap, once their tabs have shown them
  const verdict = await validationView(subject, alive, () => tabs.forget("Evidence", "Export", "Monitor"));
  const more = {
    ...(discovery ? { Strategies: () => discoveredView(subject) } : { Heatmap: () => heatmapView(subject, chosen) }),
    Evidence: verdict.evidence,
    Export: () => exportView(subject),
    Monitor: () => monitorView(subject, alive),
  };
  const tabs = backtestView(subject, alive, { more, first: tab, chosen });
  fill(
    page,
    heading(member ? `${run}, member ${member}` : run, lead, downloadButtons(subject, chosen)),
    facts(known),
    verdict.element,
    extending_to && h(".row", h("span.warn", unfinishedExtension(extending_to)), link("Resume", "search", "resume", run)),
    front && frontCard(run, front),
    cautions.map((text) => h("p.warn", text)),
    tabs,
    repeat && h(".repeat", card("Repeat this search", command(repeat))),
  );
}

function frontCard(run, { figure, headings, members, shown, rule }) {
  const pick = ({ member }) => (location.hash = link("", "result", run, member).hash);
  const columns = headings.map((label, key) => ({ key, label, text: !key, show: (_, row) => row.texts[key] }));
  const rows = members.map(({ member, values, texts }) => ({ ...values, member, texts }));
  const listed = table(columns, rows, { label: "Members", pick, pageSize: rows.length });
  listed.light(rows[shown - 1]);
  const onClick = (point) => pick({ member: point.customdata });
  const lead = h("p.muted", `${rule} These are in-sample figures. Click a member to see it.`);
  return card("Pareto front", lead, h(".columns", chart(figure, { onClick, label: "Pareto front" }), listed));
}
