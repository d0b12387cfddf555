// Numbers and times as the command line shows them.

const shown = (format) => (value, ...rest) => (value == null ? "n/a" : format(value, ...rest));
const fixed = (value, digits) =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = shown((value) => fixed(value, 0));
const ratio = shown((value) => fixed(value, Math.abs(value) < 1000 ? 2 : 0));
export const percent = shown((value) => `${ratio(100 * value)}%`);
export const money = shown((value) => fixed(value, 2));
// For prices and genes, whose size is not known.
export const number = shown((value) =>
  typeof value === "number"
    ? value.toLocaleString("en-US", { maximumSignificantDigits: Number.isInteger(value) ? 16 : 6 })
    : String(value),
);
export const time = shown((text) => text.slice(0, 16).replace("T", " "));
export const seconds = shown((value) =>
  value < 90 ? `${fixed(value, value < 10 ? 1 : 0)} s` : `${fixed(value / 60, 0)} min`,
);
export const tone = (value) => (value > 0 ? "gain" : value < 0 ? "loss" : "");
