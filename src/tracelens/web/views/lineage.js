/** The hyperparameters and metrics of all runs, as parallel coordinates and as a table. */
import { choose, pageLink, runLink } from "../core/address.js";
import { ApiError, allPages } from "../core/api.js";
import { h } from "../core/dom.js";
import { finite, plainValue } from "../core/format.js";
import { Refusal } from "../core/reading.js";
import { colour, seriesLine } from "../core/theme.js";
import { chart, escaped, hover, shortened } from "../ui/chart.js";
import { textBox } from "../ui/controls.js";
import { action, empty, link, note, panel, swatch } from "../ui/parts.js";
import { pagedTable, paging } from "../ui/table.js";
import { conditionsIn } from "./conditions.js";
import { importance } from "./importance.js";

const MOST_AXES = 12;
const AXIS_PIXELS = 90;
const MOST_LABELS = 8;
const LONGEST_UNCUT = 24;
const FIELDS = /** @type {const} */ ([
  "network",
  "optimizer",
  "loss_function",
  "learning_rate",
  "batch_size",
  "epoch",
  "device_num",
]);

// In the table, the results come first, so that they are in view however many settings there are.
const ROLES = /** @type {const} */ (["result", "mark", "setting"]);

/** @typedef {Api["RunLineage"]} Experiment */
/** @typedef {{field: string, title: string, of: (run: Experiment) => unknown, role: (typeof ROLES)[number]}} Field */

/** @param {Scope} scope */
export async function page(scope) {
  const fields = fieldsOf((await allPages((rows) => scope.get("lineage", rows))).items);
  const headings = [{ field: "run", title: "Run" }, ...fields];
  /** @param {string} text */
  const read = (text) => {
    conditionsIn(text, headings);
    return text;
  };
  const filter = textBox(scope, "Only where", "where", "learning rate < 0.01; optimizer = Adam", 40, { read });
  const where = (/** @type {Scope} */ scope) => conditionsIn(scope.text("where"), headings);
  const content = scope.live((scope) => experiments(scope, fields, where(scope)));
  const ranking = scope.live(async (scope) => {
    try {
      return await importance(scope, where(scope));
    } catch (error) {
      // A condition that cannot be read is reported once, above.
      if (error instanceof Refusal || (error instanceof ApiError && error.code === "invalid_parameter")) return null;
      throw error;
    }
  });
  return [panel("Experiments", filter, content), ranking];
}

/** @param {Experiment[]} runs @returns {Field[]} Those that some run has, each with a title of its own. */
function fieldsOf(runs) {
  /** @type {(group: "metric" | "user_defined" | "label", role: Field["role"]) => Field[]} */
  const inGroup = (group, role) => {
    const names = [...new Set(runs.flatMap((run) => Object.keys(run[group] ?? {})))].sort();
    return names.map((name) => ({ field: `${group}/${name}`, title: name, role, of: (run) => run[group]?.[name] }));
  };
  /** @type {(names: readonly (keyof Experiment)[], role: Field["role"]) => Field[]} */
  const builtIn = (names, role) =>
    names.map((field) => ({ field, title: field.replaceAll("_", " "), role, of: (run) => run[field] }));
  const fields = [
    ...builtIn(FIELDS, "setting"),
    ...inGroup("user_defined", "setting"),
    ...builtIn(["loss"], "result"),
    ...inGroup("metric", "result"),
    ...builtIn(["tag", "remark"], "mark"),
    ...inGroup("label", "mark"),
  ].filter(({ of }) => runs.some((run) => of(run) != null));
  const isShared = (/** @type {Field} */ { title }) => fields.filter((other) => other.title === title).length > 1;
  return fields.map((field) => (isShared(field) ? { ...field, title: field.field } : field));
}

/** @type {(scope: Scope, fields: Field[], where: string[]) => Promise<Child>} */
async function experiments(scope, fields, where) {
  const state = paging(scope, "", "run", "asc", 100);
  const found = await scope.get("lineage", { where, ...state.query });
  if (!found.total) {
    return scope.text("where")
      ? empty(
          "No run matches. ",
          action("Show all", () => choose({ where: null })),
        )
      : empty("No run records hyperparameters yet. They come from MindSpore's lineage or TensorBoard's hparams.");
  }
  const runs = found.items;
  /** @type {(field: Field) => string[]} */
  const known = ({ of }) => runs.flatMap((run) => (of(run) == null ? [] : plainValue(of(run))));
  const constant = fields.filter(
    (field) =>
      field.role === "setting" &&
      runs.length > 1 &&
      known(field).length === runs.length &&
      new Set(known(field)).size === 1,
  );
  const varying = fields.filter((field) => field.role !== "mark" && new Set(known(field)).size > 1);
  const commonest = varying.toSorted((a, b) => known(b).length - known(a).length).slice(0, MOST_AXES);
  /** @type {import("../ui/table.js").Column<Experiment>[]} */
  const cells = ROLES.flatMap((role) => fields.filter((field) => field.role === role))
    .filter((field) => !constant.includes(field))
    .map(({ field, title, of }) => ({
      title,
      sort: field,
      style: styleOf(runs.map(of)),
      cell: (run) => plainValue(of(run)),
      optional: true,
    }));
  /** @param {Experiment} run */
  const name = (run) => swatch(seriesLine(runs.indexOf(run)).color, link(runLink(run.run_id, "lineage"), run.run));
  return [
    varying.length > 1 &&
      parallelCoordinates(
        runs,
        varying.filter((field) => commonest.includes(field)),
      ),
    pagedTable(state, found, [{ title: "Run", style: "text", sort: "run", cell: name }, ...cells], { isPinned: true }),
    constant.length > 0 &&
      note(`The same in all: ${constant.map((field) => `${field.title} ${known(field)[0]}`).join(", ")}.`),
    found.skipped.map(({ run, reason }) => note(`${run} is left out: ${reason}`)),
    note(
      link(pageLink("scalars", { run: runs.slice(0, 14).map((run) => run.run_id) }), "Plot the scalars of these runs"),
    ),
  ];
}

/** @param {unknown[]} values A column's. */
function styleOf(values) {
  if (values.some((value) => typeof value === "number")) return "number";
  return values.some((value) => plainValue(value).length > LONGEST_UNCUT) ? "name" : "text";
}

/** Where values lie on an axis, from 0 to 1, and the axis's labels. @param {unknown[]} values */
function axisOf(values) {
  const numbers = values.flatMap((value) => finite(value) ?? []);
  const isNumeric =
    numbers.length &&
    values.every((value) => value == null || finite(value) != null || /^(NaN|-?Infinity)$/.test(`${value}`));
  if (!isNumeric) {
    const names = [...new Set(values.filter((value) => value != null).map(plainValue))].sort();
    /** @param {unknown} value */
    const place = (value) =>
      value == null ? null : names.length > 1 ? names.indexOf(plainValue(value)) / (names.length - 1) : 0.5;
    return { place, labelled: names.length <= MOST_LABELS ? names : [], isLog: false };
  }
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  const isLog = low > 0 && high / low >= 100;
  const scale = isLog ? Math.log : Number;
  /** @param {unknown} value */
  const place = (value) => {
    const number = finite(value);
    return number == null ? null : high > low ? (scale(number) - scale(low)) / (scale(high) - scale(low)) : 0.5;
  };
  return { place, labelled: [...new Set([low, high])], isLog };
}

/**
 * Plain lines, since plotly's own kind needs WebGL and `eval`.
 * @type {(runs: Experiment[], fields: Field[]) => Child}
 */
function parallelCoordinates(runs, fields) {
  const axes = fields.map(({ of }) => axisOf(runs.map(of)));
  const x = fields.map((_, index) => index);
  const traces = runs.map((run, index) => ({
    x,
    y: fields.map(({ of }, axis) => axes[axis].place(of(run))),
    mode: "lines+markers",
    line: seriesLine(index),
    hovertext: fields.map(({ title, of }) => hover(run.run, `${title}: ${plainValue(of(run))}`)),
  }));
  const annotations = axes.flatMap(({ place, labelled }, axis) =>
    labelled.map((value) => ({
      x: axis,
      y: place(value),
      text: escaped(shortened(plainValue(value), 16)),
      showarrow: false,
      yshift: place(value) === 0 ? -13 : 13,
      font: { size: 11, color: colour("text") },
      bgcolor: colour("surface"),
    })),
  );
  const ticktext = fields.map(({ title }, axis) => escaped(shortened(title, 20)) + (axes[axis].isLog ? " (log)" : ""));
  const figure = chart({
    label: "The values that differ among the runs, as parallel coordinates",
    traces,
    height: 320,
    layout: {
      showlegend: false,
      annotations,
      margin: { l: 12, r: 12, t: 24, b: 8 },
      xaxis: {
        tickvals: x,
        ticktext,
        side: "top",
        range: [-0.4, x.length - 0.6],
        gridcolor: colour("idle"),
        showline: false,
        fixedrange: true,
      },
      yaxis: { visible: false, range: [-0.12, 1.12], fixedrange: true },
    },
    onClick: ({ curveNumber }) => location.assign(runLink(runs[curveNumber].run_id, "lineage")),
  });
  figure.style.minWidth = `${fields.length * AXIS_PIXELS}px`;
  return h("div", { class: "scroll" }, figure);
}
