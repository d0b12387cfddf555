// Run by Node.js, with PineTS's folder and a file of jobs. It prints each script's trades and plots.
// The bars come from the jobs alone, so it reaches no network.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [folder, file] = process.argv.slice(2);
const { PineTS } = createRequire(join(folder, "package.json"))("pinets");

function provider(job) {
  return {
    async getMarketData(symbol, period) {
      const rows = job.bars[`${symbol} ${period}`];
      if (!rows) throw new Error(`no bars of ${symbol} ${period}`);
      return rows.map(([openTime, closeTime, open, high, low, close, volume]) => (
        { openTime, closeTime, open, high, low, close, volume }
      ));
    },
    async getSymbolInfo(symbol) {
      return { ticker: symbol, tickerid: symbol, timezone: "UTC", session: "24x7", ...job.symbol };
    },
  };
}

async function run(job) {
  const chart = new PineTS(provider(job), job.ticker, job.period);
  const { strategy, plots } = await chart.run(job.code);
  const values = (name) => plots[name].data.map((point) => point.value);
  return {
    trades: [...strategy.closedtrades, ...strategy.opentrades].map((trade) => ({
      long: trade.size > 0,
      first: !trade.entry_id.includes("add"),
      entry: trade.entry_time,
      exit: trade.exit_time ?? null,
      profit: trade.profit ?? 0,
      entry_name: trade.entry_comment,
      exit_name: trade.exit_comment ?? null,
    })),
    series: Object.fromEntries(job.series.map((name) => [name, values(`probe ${name}`)])),
  };
}

const results = [];
for (const job of JSON.parse(readFileSync(file, "utf8"))) {
  results.push(await run(job).catch((error) => ({ error: String(error.stack) })));
}
console.log(JSON.stringify(results));
