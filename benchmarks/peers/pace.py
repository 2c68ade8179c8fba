"""python pace.py SECONDS: prints the p99 period error and the rate of loop-rate-limiters at 1 kHz."""

import json
import sys
import time

import numpy as np
from loop_rate_limiters import RateLimiter

limiter = RateLimiter(1000, warn=False)
tick_times_s = []
for _ in range(round(1000 * float(sys.argv[1]))):
    limiter.sleep()
    tick_times_s.append(time.perf_counter())
periods_s = np.diff(tick_times_s)
print(json.dumps([np.percentile(np.abs(periods_s - 1e-3), 99), 1 / periods_s.mean()]))
