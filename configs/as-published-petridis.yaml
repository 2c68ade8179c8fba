# Petridis (2019), chapter 7. docs/learners.md lists the values that the thesis leaves open.
task: inverted-pendulum
learner: naf-quadratic-max
inherit: false
per_tick: {gamma: 0.99, updates: 1, memory: 1_000_000, ou_theta: 0.15}
train_episodes: 3000
envs: 1
hidden: [200, 200]
modes: 4
curvature: full
squash: true
reward_scale: 1
batch_size: 100
learning_rate: 1e-3
anneal: 0
loss: squared
tau: 0.01
warmup_s: 0
epsilon: 0
final_epsilon: 0
# sigma 0.3 and theta 0.15 a step give this standard deviation: 0.3 / sqrt(1 - 0.85^2).
ou_std: 0.5695
