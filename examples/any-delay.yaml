# The PyBullet pendulum with delays of up to 0.15 s. With a long delay it rarely recovers from a random
# action, so it uses less exploration than its preset, and trains for longer.
task: inverted-pendulum
delay_s: [0, 0.15]
train_s: 4000
updates_per_s: 20
epsilon: 0.02
hold_s: 0
ou_std: 0.1
evaluations: 10
eval_episodes: 24
