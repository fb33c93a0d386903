/** A span's hue tells its kind. Its lightness depends on its name, so that neighbours can be told apart. */
import { isDark } from "../core/theme.js";

/** @type {Record<string, [hue: number, saturation: number, lighter: number]>} */
const KINDS = {
  compute: [207, 72, -6],
  communication: [40, 92, -6],
  copy: [163, 58, -10],
  wait: [20, 14, 6],
  operator: [258, 42, 8],
  annotation: [75, 26, 6],
  runtime: [327, 48, 4],
  python: [188, 30, 9],
  derived: [215, 12, 8],
  other: [215, 10, 0],
};
export const KIND_NAMES = /** @type {Api["Span"]["kind"][]} */ (Object.keys(KINDS));

/** @param {string} name */
function shadeOf(name) {
  let hash = 0;
  for (let index = 0; index < Math.min(name.length, 200); index++) hash = (hash * 31 + name.charCodeAt(index)) >>> 0;
  return (hash % 5) - 2;
}

/** @returns {(kind: string, name?: string) => string} A colour for the present theme. */
export function palette() {
  const dark = isDark();
  /** @type {Record<string, Map<string, string>>} */
  const known = {};
  return (kind, name) => {
    known[kind] ??= new Map();
    let found = known[kind].get(name ?? "");
    if (!found) {
      const [hue, saturation, lighter] = KINDS[kind] ?? KINDS.other;
      const shade = name ? shadeOf(name) * 3.5 : 0;
      // Violets and pinks look darker than they are.
      found = `hsl(${hue} ${saturation * (dark ? 0.85 : 1)}% ${dark ? 41 + shade * 0.8 + (hue > 240 ? 9 : 0) : 72 + lighter + shade}%)`;
      known[kind].set(name ?? "", found);
    }
    return found;
  };
}
