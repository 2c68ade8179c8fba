# Ravi (2017), tables 5-3 and 6-2. docs/learners.md lists the values that the thesis leaves open.
task: cartpole
learner: dal
inherit: false
per_tick: {gamma: 0.99, updates: 1, memory: 1_000_000}
train_episodes: 1000
envs: 1
hidden: [32, 64, 32]
stream: 512
eta: 0.4
reward_scale: 1
batch_size: 32
learning_rate: 2e-4
anneal: 0
loss: absolute
tau: 0.01
warmup_s: 0
epsilon: 1
final_epsilon: 0.1
epsilon_decay: 0.99
hold_s: 0
ou_std: 0
