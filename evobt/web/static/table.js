// A table that sorts by any column, and shows a page of rows at a time.

import { button, fill, h } from "./dom.js";
import { count } from "./format.js";

// A column is { key, label, show(value, row), tone(value), text }. `text` aligns it to the left.
// The element's light(row) marks a row as the chosen one, and brings it into view.
export function table(columns, rows, { label, pick, sortable = true, pageSize = 100 } = {}) {
  const [body, pager] = [h("tbody"), h(".row.pager")];
  let [sorted, first, lit] = [rows, 0, null];

  function sort(column, head) {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    for (const each of heads) each.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    sorted = rows.toSorted(({ [column.key]: a }, { [column.key]: b }) =>
      a == null || b == null ? (a == null) - (b == null) : sign * ((a > b) - (a < b)),
    );
    draw(0);
  }

  function cell(column, row) {
    const value = row[column.key];
    const className = `${column.text ? "text" : ""} ${column.tone?.(value) ?? ""}`;
    return h("td", { className }, [column.show ? column.show(value, row) : (value ?? "")]);
  }

  function line(row) {
    const cells = columns.map((column) => cell(column, row));
    if (!pick) return h("tr", cells);
    const onclick = () => {
      light(row);
      return pick(row);
    };
    const onkeydown = (event) => event.key === "Enter" && event.target === element && onclick();
    const element = h("tr.pickable", { tabIndex: 0, ariaCurrent: row === lit ? "true" : null, onclick, onkeydown }, cells);
    return element;
  }

  function light(row) {
    lit = row;
    const place = sorted.indexOf(row);
    if (place >= 0 && (place < first || place >= first + pageSize)) draw(place - (place % pageSize));
    [...body.children].forEach((each, at) => (each.ariaCurrent = first + at === place ? "true" : null));
    const { offsetTop, offsetHeight } = body.children[place - first] ?? {};
    // Only the table scrolls, and not the page.
    if (offsetTop < scroll.scrollTop + offsetHeight || offsetTop + offsetHeight > scroll.scrollTop + scroll.clientHeight) {
      scroll.scrollTop = offsetTop - 2 * offsetHeight;
    }
  }

  function draw(start) {
    first = start;
    const end = Math.min(first + pageSize, rows.length);
    fill(body, sorted.slice(first, end).map(line));
    pager.hidden = rows.length <= pageSize;
    place.textContent = `${count(first + 1)} to ${count(end)} of ${count(rows.length)}`;
    [previous.disabled, next.disabled] = [first === 0, end === rows.length];
  }

  const heads = columns.map((column) => {
    const head = h("th", { scope: "col", className: column.text ? "text" : "" });
    return fill(head, sortable ? button(column.label, () => sort(column, head)) : column.label);
  });
  const place = h("span.muted");
  const previous = button("Previous", () => draw(first - pageSize));
  const next = button("Next", () => draw(first + pageSize));
  fill(pager, place, previous, next);
  draw(0);
  const whole = h("table", { ariaLabel: label }, h("thead", h("tr", heads)), body);
  const scroll = h(".scroll", whole);
  return Object.assign(h("div", scroll, pager), { light });
}
