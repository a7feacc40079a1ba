// Rates over the last minute, from the counts of /tandem/stats.

import { byId, element, shortName } from "./dom.js";

const WINDOW_SECONDS = 60;

// Each tile shows one counter's growth divided by another's, or by time.
const TILES = [
  { title: "Output", unit: "tokens/s", of: "output_tokens", per: "busy_seconds", scale: 1 },
  { title: "Prompts", unit: "tokens/s", of: "prompt_tokens", per: "busy_seconds", scale: 1 },
  { title: "First token", unit: "ms", of: "first_token_seconds", per: "first_tokens", scale: 1000 },
  { title: "Between tokens", unit: "ms", of: "next_token_seconds", per: "next_tokens", scale: 1000 },
  { title: "Cache hits", unit: "%", of: "cached_tokens", per: "prompt_tokens", scale: 100 },
  { title: "Draft acceptance", unit: "%", of: "accepted_tokens", per: "guessed_tokens", scale: 100 },
];
const COUNTS = new Set(TILES.flatMap((tile) => [tile.of, tile.per]));

function valueOf(tile, intervals) {
  const sum = (name) => intervals.reduce((total, interval) => total + interval[name], 0);
  return sum(tile.per) > 0 ? (tile.scale * sum(tile.of)) / sum(tile.per) : null;
}

function drawTile(tile, intervals, now) {
  const value = valueOf(tile, intervals);
  const values = intervals.map((interval) => valueOf(tile, [interval]) ?? 0);
  const top = Math.max(...values, tile.scale === 100 ? 100 : 1e-9);
  const bars = intervals.map(({ time }, index) => {
    return `M${WINDOW_SECONDS - 0.5 - (now - time)} 1v${-values[index] / top}`;
  });
  const chart = { viewBox: `0 0 ${WINDOW_SECONDS} 1`, preserveAspectRatio: "none", "aria-hidden": true };
  return element(
    "div",
    { class: "tile" },
    element("h3", {}, tile.title),
    element("strong", {}, value?.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 }) ?? "–"),
    element("small", {}, tile.unit),
    element("svg", chart, element("path", { d: bars.join("") })),
  );
}

// Each bar is the draft that was in use after one round, as the held-out requests judged it.
function drawLearning({ name, stats }) {
  if (!stats?.learning) return [];
  const { rounds, stopped } = stats.learning;
  let gain = 1;
  const gains = rounds.map((round) => (gain = round.taken_up ? round.expected_speedup : gain));
  const top = Math.max(2, ...gains);
  const bars = gains.map((each, index) => `M${index + 0.5} 1v${-each / top}`);
  const chart = { viewBox: `0 0 ${Math.max(rounds.length, 20)} 1`, preserveAspectRatio: "none", "aria-hidden": true };
  const taken = rounds.filter((round) => round.taken_up).length;
  return element(
    "div",
    { class: "tile", title: name },
    element("h3", {}, "Expected gain from learning"),
    element("strong", {}, `${gain.toFixed(2)}×`),
    element("small", {}, `${taken} of ${rounds.length} drafts taken up${stopped ? "; learning has stopped" : ""}`),
    element("svg", chart, element("path", { d: bars.join("") })),
  );
}

function drawWorker({ name, model, role, status, load, stats }) {
  const cell = (text, attributes = {}) => element("td", attributes, String(text ?? "–"));
  const about = [name === model ? "" : shortName(model), role === "regular" ? "" : role].filter(Boolean).join(", ");
  return element(
    "tr",
    {},
    element("td", { title: name }, name.replace(/^https?:\/\/|^\/.*\//, ""), element("small", {}, about)),
    cell(status, { class: status === "ready" ? "up" : status === "unloaded" ? "" : "down" }),
    cell(stats?.running ?? load),
    cell(stats?.waiting),
    cell(stats?.kv_usage === undefined ? null : `${Math.round(100 * stats.kv_usage)}%`),
  );
}

export class Dashboard {
  #intervals = [];
  #before = new Map();
  #time = 0;

  constructor() {
    this.#draw([]);
  }

  // A gateway lists workers, and a worker gives its own counts.
  update(reply) {
    const workers = reply.workers ?? [{ name: "This server", model: reply.model, status: "ready", stats: reply }];
    const time = performance.now() / 1000;
    const interval = { time };
    for (const count of COUNTS) {
      interval[count] = 0;
      for (const { name, stats } of workers) {
        // A worker that is new, or has restarted, adds nothing.
        interval[count] += Math.max(stats?.[count] - this.#before.get(name)?.[count], 0) || 0;
      }
    }
    const isBusy = interval.output_tokens > 0 || workers.some(({ stats }) => stats?.running > 0);
    interval.busy_seconds = isBusy ? time - this.#time : 0;
    // After a pause, as in a hidden tab, it is unknown when the growth happened, so it is dropped.
    if (this.#time > 0 && time - this.#time < 10) this.#intervals.push(interval);
    this.#intervals = this.#intervals.filter((each) => time - each.time < WINDOW_SECONDS);
    this.#before = new Map(workers.map(({ name, stats }) => [name, stats]));
    this.#time = time;
    this.#draw(workers);
  }

  #draw(workers) {
    byId("tiles").replaceChildren(...TILES.map((tile) => drawTile(tile, this.#intervals, this.#time)));
    byId("learning").replaceChildren(...workers.flatMap(drawLearning));
    byId("workers").replaceChildren(...workers.map(drawWorker));
  }
}
