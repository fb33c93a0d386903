/** The links between ranks, as a heat map and a table. */
import { allPages } from "../core/api.js";
import { bandwidth, count, counted, duration, size, sizeUnit, timeUnit } from "../core/format.js";
import { colour, sequentialScale } from "../core/theme.js";
import { chart, colourBar, hover, wholeAxis } from "../ui/chart.js";
import { checkbox, select } from "../ui/controls.js";
import { columns, empty, note, panel, stack } from "../ui/parts.js";
import { pagedTable, paging, quantity } from "../ui/table.js";

// Beyond this, a cell would be smaller than a few pixels, so each link is a dot of a fixed size.
const RANKS_AS_CELLS = 64;
const LINKS_DRAWN = 10_000;
const MEASURES = /** @type {const} */ ([
  ["gb_per_s", "bandwidth"],
  ["time_ns", "time"],
  ["bytes", "size"],
]);

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function linksPanel(scope, run) {
  const { transports, steps } = await scope.analyse(run, "links", { limit: 1 });
  const controls = [
    select(scope, "Colour by", "link_measure", MEASURES),
    select(scope, "Transport", "transport", [["", "all between chips"], ...transports]),
    steps.length > 1 && select(scope, "Step", "step", [["", "all"], ...steps]),
    checkbox(scope, "Include small transfers", "small"),
  ];
  const [map, rows] = [heatMap, linkTable].map((render) => scope.live((scope) => render(scope, run)));
  return panel("Links", controls, columns(map, rows));
}

/** The ranks that a finding points at, or else the chosen one. @param {Scope} scope */
export const markedRanks = (scope) => scope.list(scope.text("mark") ? "mark" : "rank").map(Number);

/** @param {Scope} scope */
function filters(scope) {
  const transport = scope.text("transport");
  return { transport, step: scope.number("step"), local: transport === "LOCAL", small: Boolean(scope.text("small")) };
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function heatMap(scope, run) {
  const key = scope.oneOf(
    "link_measure",
    MEASURES.map(([name]) => name),
  );
  const isRate = key === "gb_per_s";
  const query = { ...filters(scope), sort: key, order: /** @type {"asc" | "desc"} */ (isRate ? "asc" : "desc") };
  const {
    items,
    total,
    small_count: small,
  } = await allPages((rows) => scope.analyse(run, "links", { ...query, ...rows }), LINKS_DRAWN);
  // The worst come last, and so lie on top.
  const links = items
    .flatMap(({ src, dst, ...link }) =>
      src == null || dst == null || link[key] == null ? [] : [{ src, dst, ...link }],
    )
    .reverse();
  const fate = query.small
    ? "Their rates show latency, not bandwidth."
    : "They are left out, since their rates show only latency.";
  const aboutSmall = small > 0 && ` ${counted(small, "link")} carried under 1 MB in a step. ${fate}`;
  if (!links.length) return empty("No link here has two known ranks and a measured value.", aboutSmall);
  const values = links.map((link) => link[key] ?? 0);
  const unit = isRate ? { name: "GB/s", size: 1 } : (key === "bytes" ? sizeUnit : timeUnit)(values);
  const scaled = values.map((value) => value / unit.size);
  const texts = links.map((link) =>
    hover(
      `Rank ${link.src} to ${link.dst}, ${link.transport}`,
      bandwidth(link.gb_per_s),
      `${size(link.bytes)} in ${duration(link.time_ns)}`,
    ),
  );
  const ranks = [...new Set(links.flatMap(({ src, dst }) => [src, dst]))].sort((a, b) => a - b);
  const colours = { colorscale: sequentialScale(), reversescale: isRate, colorbar: colourBar(unit.name) };
  const [low, high] = [isRate ? Math.min(...scaled, Math.max(...scaled) / 2) : 0, Math.max(...scaled)];
  /** @type {<Value>(cells: Value[]) => (Value | null)[][]} */
  const grid = (cells) => {
    const rows = ranks.map(() => ranks.map(() => /** @type {any} */ (null)));
    links.forEach(({ src, dst }, index) => {
      rows[ranks.indexOf(src)][ranks.indexOf(dst)] = cells[index];
    });
    return rows;
  };
  const isDense = ranks.length > RANKS_AS_CELLS;
  const names = ranks.map(String);
  const trace = isDense
    ? {
        mode: "markers",
        x: links.map(({ dst }) => dst),
        y: links.map(({ src }) => src),
        hovertext: texts,
        marker: { ...colours, color: scaled, cmin: low, cmax: high, symbol: "square", size: 7 },
      }
    : {
        ...colours,
        type: "heatmap",
        x: names,
        y: names,
        z: grid(scaled),
        hovertext: grid(texts),
        zmin: low,
        zmax: high,
        xgap: 1,
        ygap: 1,
        hoverongaps: false,
      };
  const axis = isDense ? wholeAxis(ranks) : { type: "category", showgrid: false, ticks: "" };
  const frame = { showline: true, mirror: true, linecolor: colour("line") };
  const figure = chart({
    label: "Links between ranks",
    traces: [trace],
    x: "To rank",
    y: "From rank",
    height: ranks.length <= 8 ? 320 : 440,
    layout: { xaxis: { ...axis, ...frame }, yaxis: { ...axis, ...frame, autorange: "reversed" } },
  });
  const strong = isRate ? "The slowest links stand out most." : "The busiest links stand out most.";
  const cut = total > links.length && ` ${count(links.length)} of ${count(total)} links are drawn.`;
  return stack(figure, note(strong, cut, aboutSmall, isDense && " Drag to zoom."));
}

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
async function linkTable(scope, run) {
  const state = paging(scope, "links_", "gb_per_s", "asc", 14);
  const marked = markedRanks(scope);
  /** @param {Maybe} rank */
  const end = (rank) => String(rank ?? "unknown");
  return pagedTable(
    state,
    await scope.analyse(run, "links", { ...filters(scope), ...state.query }),
    [
      quantity("From", "src", end),
      quantity("To", "dst", end),
      { title: "Transport", style: "text", sort: "transport", cell: (link) => link.transport },
      quantity("Size", "bytes", size),
      quantity("Time", "time_ns", duration),
      quantity("Bandwidth", "gb_per_s", bandwidth, { bar: true }),
    ],
    { marked: ({ src, dst }) => marked.includes(src ?? -1) && marked.includes(dst ?? -1), none: "No link matches." },
  );
}
