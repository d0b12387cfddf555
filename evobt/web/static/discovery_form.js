// What a discovery may build its rules from.

import { amend, recall } from "./choices.js";
import { choice, field, h } from "./dom.js";

const SIDES = { long: "Long", short: "Short", mirrored: "Both, mirrored" };
const FAMILIES = { shapes: "Bar shapes", calendar: "Clock and calendar", timeframe: "A longer timeframe" };

// `changed()` is called once a change is remembered.
export function discoveryForm({ built_in, files, families, blocks, most_conditions }, changed) {
  const held = recall("discovery");
  const keep = (changes) => {
    amend("discovery", changes);
    return changed();
  };

  // With nothing remembered, `all` says whether all are ticked, or none.
  function ticks(label, key, names, all) {
    const boxes = names.map(([name]) => h("input", { type: "checkbox", checked: held[key]?.includes(name) ?? all }));
    const onchange = () => {
      const ticked = names.filter((_, at) => boxes[at].checked).map(([name]) => name);
      return keep({ [key]: all && ticked.length === names.length ? null : ticked });
    };
    const rows = names.map(([, words], at) => h("label.row", boxes[at], words));
    return h(".field", { "data-label": label, role: "group", ariaLabel: label, onchange }, h("span", label), h(".fields.ticks", rows));
  }

  const pick = (key, options, usual) => choice(options, held[key] ?? usual, { onchange: ({ target }) => keep({ [key]: target.value }) });
  const counts = Array.from({ length: most_conditions }, (_, at) => String(at + 1));
  const strategies = new Set([...files, ...built_in].map(({ name }) => name).concat(held.improve || []));
  const own = [...new Set([...blocks, ...(held.blocks ?? [])])];
  return h(
    ".stack",
    h(
      ".fields",
      field("Most conditions", pick("max_conditions", counts, "3"), "In an entry"),
      field("Strategy to improve", pick("improve", [["", "None: from scratch"], ...strategies], ""), "Adds conditions to its defaults"),
    ),
    ticks("Sides", "side", Object.entries(SIDES), true),
    ticks("Kinds of condition", "families", families.map((name) => [name, FAMILIES[name] ?? name[0].toUpperCase() + name.slice(1)]), true),
    own.length > 0 && ticks("Your blocks", "blocks", own.map((name) => [name, name]), false),
  );
}
