"""Runs the benchmarks that the arguments name, or all of them."""

import os
import sys

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks import (
    dds_faults,
    feetech,
    fine_tuning,
    identification,
    learning,
    live_learning,
    margins,
    peer_comparison,
    quadruped_ppo,
    reliability,
    scaling,
    task_files,
    timing,
    walkers,
)

BENCHMARKS = {
    name: function
    for module in (
        peer_comparison,
        scaling,
        timing,
        reliability,
        learning,
        margins,
        task_files,
        quadruped_ppo,
        walkers,
        identification,
        fine_tuning,
        live_learning,
        feetech,
        dds_faults,
    )
    for name, function in module.BENCHMARKS.items()
}

if unknown_names := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"unknown benchmark {min(unknown_names)!r}; choose from: {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n== {name}: {BENCHMARKS[name].__doc__}", flush=True)
    BENCHMARKS[name]()
