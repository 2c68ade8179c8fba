"""Importing this registers `ontick/Task-v0` and each built-in task (`ontick/CartPole-v0`) with Gymnasium."""

import gymnasium

from ontick.sim_bridge.tasks.registry import BUILTIN_TASKS


def _register_env(gym_name: str, **kwargs: str) -> None:
    gymnasium.register(
        f"ontick/{gym_name}-v0",
        entry_point="ontick.sim_bridge.gym_adapter:TaskEnv",
        vector_entry_point="ontick.sim_bridge.gym_adapter:TaskVectorEnv",
        kwargs=kwargs,
    )


_register_env("Task")
for _name, _entry in BUILTIN_TASKS.items():
    _register_env(_entry.gym_name, task=_name)
