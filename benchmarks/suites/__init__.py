"""One module for each kind of measurement.

Each has `CASES` (name to a function that measures and returns JSON data), `PACKAGES` (peers whose
versions to record) and, unless the headline says all, `render` (saved results to Markdown).
One that needs special hardware has `obstacle`, which says why it cannot run here, if it cannot.
"""

from benchmarks.suites import (
    accuracy,
    additive,
    gpu,
    holdouts,
    honesty,
    inference,
    interfaces,
    kernel,
    kernel_cost,
    latency,
    linear,
    logit,
    long,
    medium,
    mixed,
    ranges,
    ratings,
    reading,
    scale,
    scaling,
    scorecards,
    scoring,
    startup,
    tenfold,
    tiles,
    wide_kernels,
)

SUITES = {
    "accuracy": accuracy,
    "additive": additive,
    "scorecards": scorecards,
    "ranges": ranges,
    "medium": medium,
    "long": long,
    "honesty": honesty,
    "ratings": ratings,
    "inference": inference,
    "mixed": mixed,
    "linear": linear,
    "scaling": scaling,
    "kernel": kernel,
    "wide": wide_kernels,
    "interfaces": interfaces,
    "latency": latency,
    "kernel-cost": kernel_cost,
    "tiles": tiles,
    "gpu": gpu,
    "holdouts": holdouts,
    "logit": logit,
    "scale": scale,
    "startup": startup,
    "scoring": scoring,
    "reading": reading,
    "tenfold": tenfold,
}
