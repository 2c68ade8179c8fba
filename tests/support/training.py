"""Training settings and plans for tests."""

from ontick.trainer.plan import TrainingPlan
from ontick.trainer.presets import resolve_config

SHORT_TRAINING_CONFIG = {
    "train_s": 40,
    "warmup_s": 5,
    "envs": 4,
    "updates_per_s": 4,
    "evaluations": 2,
    "eval_episodes": 2,
}


def create_plan(preset, **overrides):
    return TrainingPlan.from_config(resolve_config(preset, overrides))
