// A row for each gene: its value in a backtest, and its range or its pin in a search.

import { choice, h } from "./dom.js";

// `edits` holds `values` and `genes` as --set takes them, and `read` gives them back so.
export function geneTable(genes, edits, changed) {
  const rows = genes.map((gene) => geneRow(gene, edits.values[gene.name], edits.genes[gene.name]));
  const heads = ["Gene", "Unit", "Value", "Range in a search", "Pin at value"];
  const onchange = () => {
    rows.forEach((row) => row.settle());
    return changed();
  };
  const element = h(
    "table.genes",
    { ariaLabel: "Genes", onchange },
    h("thead", h("tr", heads.map((text) => h("th.text", { scope: "col" }, text)))),
    h("tbody", rows.map((row) => row.element)),
  );
  const edited = (part) =>
    Object.fromEntries(rows.map((row) => [row.name, row[part]()]).filter(([, text]) => text != null));
  return {
    element,
    read: () => ({ values: edited("value"), genes: edited("range") }),
    reset() {
      rows.forEach((row) => row.reset());
      return onchange();
    },
  };
}

function geneRow(gene, value = gene.default, range) {
  const { name, options } = gene;
  const box = (label, value, placeholder) =>
    h("input", { type: "text", ariaLabel: `${name} ${label}`, value, placeholder, spellcheck: false });
  const pinned = range === value;
  const given = pinned ? undefined : range;
  const field = options.length ? choice(options, value, { ariaLabel: `${name} value` }) : box("value", value, gene.default);
  const [from = gene.low, to = gene.high] = given?.split("..") ?? [];
  const [low, high] = [box("low", from, gene.low), box("high", to, gene.high)];
  const kept = options.map((option) => {
    const checked = given == null || given.split(",").includes(option);
    return h("input", { type: "checkbox", ariaLabel: `${name} ${option}`, checked });
  });
  const pin = h("input", { type: "checkbox", ariaLabel: `Pin ${name}`, checked: pinned });
  const text = (input) => input.value.trim() || (input.placeholder ?? "");

  const row = {
    name,
    value: () => (text(field) === gene.default ? null : text(field)),
    range() {
      if (pin.checked) return text(field);
      if (options.length) {
        const some = options.filter((_, place) => kept[place].checked);
        return some.length === options.length ? null : some.join(",");
      }
      return text(low) === gene.low && text(high) === gene.high ? null : `${text(low)}..${text(high)}`;
    },
    reset() {
      [field.value, low.value, high.value, pin.checked] = [gene.default, gene.low, gene.high, false];
      for (const each of kept) each.checked = true;
    },
    settle() {
      for (const each of [low, high, ...kept]) each.disabled = pin.checked;
      row.element.classList.toggle("edited", row.value() != null || row.range() != null);
    },
  };
  const ends = options.length
    ? options.map((option, place) => h("label.row", kept[place], option))
    : [low, "to", high, h("small", gene.range.match(/in steps.*|on a log.*/)?.[0])];
  const hint = gene.timed ? "A count of bars, or a length of time such as 24h" : null;
  row.element = h(
    "tr",
    h("td.text", h("code", name)),
    h("td.text.muted", { title: hint }, gene.unit),
    h("td.text", field),
    h("td.text", h(".row", ends)),
    h("td.text", pin),
  );
  row.settle();
  return row;
}
