/** On the page of experiments: which hyperparameters go with a result. */
import { count, counted, fixed, signed, UNKNOWN } from "../core/format.js";
import { select } from "../ui/controls.js";
import { note, panel } from "../ui/parts.js";
import { table } from "../ui/table.js";

const PROBLEMS = { too_few_runs: "Fewer than three runs have both", no_variation: "One of the two never varies" };

/** @type {(field: string) => string} */
const title = (field) => (field.includes("/") ? field.replace(/^\w+\//, "") : field.replaceAll("_", " "));

/** @type {(value: Maybe) => string} */
const coefficient = (value) => (value == null ? UNKNOWN : fixed(value, 2));

/** @type {(parameter: Api["ParameterImportance"], target: string) => string} */
function reading({ problem, interval, rests_on_one_run: restsOnOne }, target) {
  if (problem) return PROBLEMS[problem];
  if (!interval || (interval[0] <= 0 && interval[1] >= 0)) return "May be chance";
  if (restsOnOne) return "Rests on one run";
  return `Runs with more of it have a ${interval[0] > 0 ? "higher" : "lower"} ${target}`;
}

/** @type {(scope: Scope, where: string[]) => Promise<Child>} */
export async function importance(scope, where) {
  const found = await scope.get("lineage/importance", { where, limit: 1000 });
  const targets = found.items.filter(({ parameters }) => parameters.length);
  if (found.runs < 2 || !targets.length) return null;
  const fields = targets.map(({ field }) => field);
  const target = targets[fields.indexOf(scope.oneOf("target", fields))];
  /** @type {[string, string][]} */
  const options = fields.map((field) => [field, title(field)]);
  return panel(
    "Hyperparameter importance",
    select(scope, "For", "target", options),
    table(target.parameters, [
      { title: "Hyperparameter", style: "text", cell: ({ field }) => title(field) },
      { title: "Importance", cell: ({ importance }) => coefficient(importance), bar: ({ importance }) => importance },
      { title: "Correlation", cell: ({ correlation }) => signed(correlation, coefficient) },
      { title: "95% interval", cell: ({ interval }) => interval?.map(coefficient).join(" to ") ?? UNKNOWN },
      { title: "Runs", cell: ({ runs }) => count(runs) },
      { title: "Reading", style: "text", cell: (parameter) => reading(parameter, title(target.field)) },
    ]),
    note(
      "Importance is the size of the linear correlation. It misses a best value in the middle of a range, ",
      "and cannot separate values that were changed together.",
      target.non_finite_runs > 0 && ` Left out for NaN or infinity: ${counted(target.non_finite_runs, "run")}.`,
      found.not_numeric.length > 0 && ` Not numbers: ${found.not_numeric.map(title).join(", ")}.`,
    ),
  );
}
