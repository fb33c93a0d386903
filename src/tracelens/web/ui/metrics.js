/** The figures by which runs are compared. */
import { bandwidth, duration, flopRate, percent, size, sizeUnit, timeUnit } from "../core/format.js";

/** @typedef {import("../core/format.js").Unit} Unit */
/** @type {(title: string) => Metric} */
const time = (title) => ({ title, format: duration, unit: timeUnit });

/** @typedef {{title: string, format: (value: Maybe) => string, unit: (values: Maybe[]) => Unit}} Metric */
/** @type {Record<Api["MetricChange"]["name"], Metric>} */
export const METRICS = {
  step_time_ns: time("Step time"),
  compute_ns: time("Compute"),
  communication_ns: time("All communication"),
  exposed_communication_ns: time("Exposed communication"),
  exposed_communication_share: {
    title: "Exposed communication, share",
    format: percent,
    unit: () => ({ name: "%", size: 0.01 }),
  },
  exposed_memory_ns: time("Exposed copies"),
  idle_ns: time("Idle"),
  peak_memory_bytes: { title: "Peak memory", format: size, unit: sizeUnit },
  tflops_per_s: { title: "FLOP rate", format: flopRate, unit: () => ({ name: "TFLOP/s", size: 1 }) },
  slowest_link_gb_per_s: { title: "Slowest link", format: bandwidth, unit: () => ({ name: "GB/s", size: 1 }) },
  recording_ns: time("Length of a recording without steps"),
};
