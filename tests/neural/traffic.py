"""A small invented flow table: web and DNS traffic, floods and scans."""

import numpy as np

from iceman_edge.flows.table import FlowTable

COUNTS = ("sent", "received", "packets", "peers", "ports", "retries", "resets")
RATES = ("error_rate", "same_port_rate", "syn_rate", "idle_rate")
# Per kind: the typical value of each count, then of each rate.
TYPICAL = {
    "benign": ((400, 3000, 12, 3, 2, 1, 0.2), (0.05, 0.8, 0.1, 0.5)),
    "flood": ((60, 40, 90, 3, 2, 6, 0.2), (0.55, 0.8, 0.7, 0.3)),
    "scan": ((90, 200, 5, 25, 30, 1, 3), (0.3, 0.25, 0.3, 0.5)),
}


def flows(rows, seed):
    """The table, and the kind of each row."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    counts, rates = (np.array(part)[kind] for part in zip(*TYPICAL.values(), strict=True))
    counts = rng.poisson(counts * rng.lognormal(0, 0.3, counts.shape))
    rates = rng.normal(rates, 0.05).clip(0, 1).round(2)
    values = np.column_stack(
        [rng.integers(2, size=rows), counts, rates, rng.exponential(2, rows), np.full(rows, 64)]
    )
    columns = ("protocol", *COUNTS, *RATES, "seconds", "ttl")
    table = FlowTable(columns, values.astype(np.float32), kind > 0, {"protocol": ("tcp", "udp")})
    return table, np.array(list(TYPICAL))[kind]
