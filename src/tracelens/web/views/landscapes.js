/** Loss landscapes: the loss around the weights, with the path that the training took. */
import { allPages } from "../core/api.js";
import { finite, plainValue } from "../core/format.js";
import { colour, sequentialScale } from "../core/theme.js";
import { chart, colourBar, hover } from "../ui/chart.js";
import { checkbox, select } from "../ui/controls.js";
import { columns, figures, note, panel } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @type {(landscape: Api["LandscapeSummary"]) => string} */
const title = ({ unit, first, last }) => (first == null ? "around the final weights" : `${unit}s ${first} to ${last}`);

/** @type {(scope: Scope, run: Run) => Promise<Child>} */
export async function view(scope, run) {
  const { items } = await allPages((rows) => scope.analyse(run, "landscapes", rows));
  /** @type {[string, string][]} */
  const options = items.map((each) => [each.tag, title(each)]);
  const tags = items.map(({ tag }) => tag);
  return panel(
    "Loss landscape",
    [select(scope, "Landscape", "tag", options), checkbox(scope, "Logarithmic", "log")],
    scope.live(async (scope) => {
      const isLog = Boolean(scope.text("log"));
      return surface(await scope.analyse(run, "landscapes/surface", { tag: scope.oneOf("tag", tags) }), isLog);
    }),
  );
}

/** @type {(landscape: Api["Landscape"], isLog: boolean) => Child} */
function surface(landscape, isLog) {
  const { path, end, unit } = landscape;
  const losses = landscape.loss.flat().flatMap((loss) => finite(loss) ?? []);
  const [lowest, highest] = [Math.min, Math.max].map((pick) =>
    losses.length ? losses.reduce((a, b) => pick(a, b)) : null,
  );
  const isOutside = path.some(({ x, y }) => !isWithin(x, landscape.x) || !isWithin(y, landscape.y));
  const numbers = figures([
    end && ["Loss at the end", plainValue(end.loss)],
    ["Lowest on the grid", plainValue(lowest)],
    ["Highest", plainValue(highest)],
    ["Plane", landscape.decomposition],
  ]);
  const checkpoints = table(path, [
    { title: unit === "step" ? "Step" : "Epoch", style: "narrow", cell: ({ at }) => at },
    { title: "Loss", cell: ({ loss }) => plainValue(loss) },
    { title: "Direction 1", cell: ({ x }) => plainValue(x) },
    { title: "Direction 2", cell: ({ y }) => plainValue(y) },
  ]);
  return [
    numbers,
    columns(contours(landscape, isLog), path.length > 0 && checkpoints),
    note(
      `The loss was computed at ${landscape.x.length} × ${landscape.y.length} points, and is interpolated between them.`,
      path.length > 0 && " The checkpoints are projected on the plane, so their loss can differ from the grid's.",
      isOutside && " Some lie outside the grid.",
      losses.length < landscape.x.length * landscape.y.length && " It is blank where the loss is NaN or infinite.",
    ),
  ];
}

/** @type {(value: unknown, axis: number[]) => boolean} */
const isWithin = (value, axis) => axis.some((at) => at <= Number(value)) && axis.some((at) => at >= Number(value));

/** @type {(landscape: Api["Landscape"], isLog: boolean) => Child} */
function contours({ x, y, loss, path, end, unit }, isLog) {
  const ground = {
    type: "contour",
    x,
    y,
    z: loss.map((cells) => cells.map((cell) => finite(isLog ? Math.log10(Number(cell)) : cell))),
    hovertext: loss.map((cells) => cells.map((cell) => hover(`loss ${plainValue(cell)}`))),
    connectgaps: false,
    colorscale: sequentialScale(),
    ncontours: 24,
    line: { width: 0.5, color: colour("surface") },
    colorbar: colourBar(isLog ? "log₁₀ loss" : "Loss"),
  };
  const outline = { color: colour("surface"), width: 1.5 };
  const training = {
    name: "Checkpoints",
    mode: "lines+markers",
    x: path.map((point) => finite(point.x)),
    y: path.map((point) => finite(point.y)),
    hovertext: path.map((point) => hover(`${unit} ${point.at}`, `loss ${plainValue(point.loss)}`)),
    line: { color: colour("mark"), width: 2 },
    marker: { size: 8, line: outline },
  };
  const last = end && {
    name: "End",
    mode: "markers",
    x: [finite(end.x)],
    y: [finite(end.y)],
    hovertext: [hover(`loss ${plainValue(end.loss)}`)],
    marker: { symbol: "star", size: 16, color: colour("mark"), line: outline },
  };
  return chart({
    label: "Contours of the loss, with the training's path",
    traces: [ground, ...(path.length ? [training] : []), ...(last ? [last] : [])],
    x: "Direction 1",
    y: "Direction 2",
    height: 460,
    layout: { showlegend: true },
  });
}
