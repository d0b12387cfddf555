// The list of series to choose from, and the files that are uploaded into it or removed from it.

import { ask, get, post } from "./api.js";
import { recall } from "./choices.js";
import { button, fault, fill, h } from "./dom.js";
import { count } from "./format.js";

const ABOUT = {
  "demo:edge": "Simulated, with an edge",
  "demo:noise": "Simulated, pure noise",
  "demo:sp500": "S&P 500, daily",
};
const size = (bytes) =>
  bytes < 1e6 ? `${count(Math.ceil(bytes / 1e3))} kB` : `${(bytes / 1e6).toFixed(1)} MB`;

// `pick({ series })` or `pick({ universe })` chooses anew, and `join(series)` changes which
// symbols go with those that are chosen.
export async function sourceList({ pick, join }) {
  const [element, refusals] = [h(".stack.sources", { onclick: () => fill(refusals) }), h(".stack")];
  const list = { element, refusals, sources: await get("data/sources"), named, labelOf, chosen, draw, refresh, upload, remove };

  function named() {
    const { files, stored, built_in } = list.sources;
    return [
      ...files.map((file) => ({ ...file, group: file.name.split(":")[0], about: size(file.bytes) })),
      ...stored.map((each) => ({ ...each, group: "stored", label: each.ticker, about: `${each.timeframe} from ${each.exchange}` })),
      ...built_in.map((name) => ({ name, group: "demo", label: name, about: ABOUT[name] })),
    ];
  }

  function labelOf(name) {
    return named().find((each) => each.name === name)?.label ?? name.replace(/^(data|working):/, "");
  }

  // Before any choice it is the settings' series, if that is built in.
  function chosen() {
    const { series, universe } = recall("bars");
    return series ?? (!universe && list.sources.default in ABOUT ? [list.sources.default] : []);
  }

  function entry(name, label, about, current, onclick, more) {
    const pressed = { id: `source-${name}`, ariaPressed: String(current), title: label, onclick };
    return h(".source", h("button", pressed, h("span", label), h("small", about)), more);
  }

  function seriesEntry({ name, label, about }) {
    const among = chosen().includes(name);
    const series = among ? chosen().filter((each) => each !== name) : [...chosen(), name];
    const words = among ? `Drop ${label}` : `Add ${label} as a further symbol`;
    const more = button(among ? "−" : "+", () => join(series), {
      kind: "quiet",
      id: `more-${name}`,
      title: words,
      ariaLabel: words,
      disabled: !chosen().length || !series.length,
    });
    return entry(name, label, about, among, () => pick({ series: [name] }), more);
  }

  function universeEntry({ name, label, files }) {
    const about = files ? `${count(files)} files` : "Simulated, many symbols";
    return entry(name, label, about, name === recall("bars").universe, () => pick({ universe: name }));
  }

  function draw() {
    const focused = document.activeElement?.id;
    const group = (title, entries) => entries.length > 0 && h("div", h("small", title), entries);
    const of = (wanted) => named().filter((each) => each.group === wanted).map(seriesEntry);
    const gone = chosen().filter((name) => !named().some((each) => each.name === name));
    fill(
      element,
      group("No longer there", gone.map((name) => seriesEntry({ name, label: labelOf(name) }))),
      group(`Data folder (${list.sources.folder})`, of("data")),
      group("Working folder", of("working")),
      group("Downloaded", of("stored")),
      group("Built in", of("demo")),
      group("Universes", list.sources.universes.map(universeEntry)),
    );
    if (focused) document.getElementById(focused)?.focus();
  }

  async function refresh() {
    const found = await get("data/sources");
    if (JSON.stringify(found) === JSON.stringify(list.sources)) return; // a redraw could lose a click
    list.sources = found;
    draw();
  }

  // Gives the names of those that were taken. A refusal stops none of the others.
  async function upload(files) {
    const series = [];
    fill(refusals);
    for (const file of files) {
      const taken = list.sources.files.some(({ name }) => name === `data:${file.name}`);
      const replace = taken && confirm(`Replace ${file.name}? Cancel keeps both files.`);
      const { result, error } = await ask("data/upload", file, { name: file.name, replace }).catch(({ message }) => ({
        error: `${file.name} was not uploaded. ${message}`,
      }));
      if (error) refusals.append(fault(error));
      else series.push(result.name);
    }
    await refresh();
    return series;
  }

  async function remove(name) {
    if (!confirm(`Delete ${labelOf(name)} from the data folder? Runs on it will lose their charts.`)) return false;
    await post("data/remove", {}, { name });
    await refresh();
    return true;
  }

  return list;
}
