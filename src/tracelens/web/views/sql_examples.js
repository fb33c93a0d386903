/** Queries to start from. Each is offered where the view that it `needs` has rows. */
export const EXAMPLES = [
  {
    title: "Kernels that take the most time",
    needs: "kernels",
    sql: `SELECT name, count(*) AS calls, sum(duration_ns) / 1e6 AS total_ms
FROM kernels
WHERE kind = 'compute'
GROUP BY name
ORDER BY total_ms DESC
LIMIT 20`,
  },
  {
    title: "The longest operators",
    needs: "spans",
    sql: `SELECT rank, recording, id, name, start_ns, duration_ns, input_shapes
FROM spans
WHERE kind = 'operator'
ORDER BY duration_ns DESC
LIMIT 20`,
  },
  {
    title: "Step time of each rank",
    needs: "steps",
    sql: `SELECT rank, median(time_ns) / 1e6 AS step_ms, median(compute_ns) / 1e6 AS compute_ms
FROM steps
WHERE left_out IS NULL
GROUP BY rank
ORDER BY rank`,
  },
  {
    title: "Collectives by kind and size",
    needs: "collectives",
    sql: `SELECT operator, bytes, count(*) AS calls, median(duration_ns) / 1e3 AS median_us
FROM collectives
GROUP BY ALL
ORDER BY sum(duration_ns) DESC`,
  },
  {
    title: "The slowest links",
    needs: "links",
    sql: `SELECT src, dst, transport, bytes, gb_per_s
FROM links
WHERE transport <> 'LOCAL' AND bytes > 1e6
ORDER BY gb_per_s
LIMIT 20`,
  },
  {
    title: "The largest allocations",
    needs: "allocations",
    sql: `SELECT rank, name, size_bytes, (released_ns - allocated_ns) / 1e6 AS held_ms
FROM allocations
ORDER BY size_bytes DESC
LIMIT 20`,
  },
  {
    title: "The last value of each scalar",
    needs: "scalars",
    sql: `SELECT tag, max(step) AS last_step, arg_max(value, step) AS last_value
FROM scalars
WHERE NOT is_superseded
GROUP BY tag
ORDER BY tag`,
  },
  {
    title: "Dumped tensors by operator type",
    needs: "dump_tensors",
    sql: `SELECT op_type, dtype, count(*) AS tensors
FROM dump_tensors
GROUP BY ALL
ORDER BY tensors DESC`,
  },
];
