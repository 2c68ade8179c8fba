# ontick serve POLICY --config examples/serve.yaml
rate_hz: 100
delay_s: 0.01
noise_std:
  speed: 0.02
limits:
  force: {low: -2, high: 2, slew_per_s: 40}
