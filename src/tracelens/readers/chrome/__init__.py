"""Chrome trace JSON as columns: lanes, spans, instants, counters and flows."""
