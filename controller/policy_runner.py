"""The running policy with its pipeline and set-points, and the change from one policy to the next."""

from collections.abc import Mapping

import msgspec
import numpy as np

from ..core.arrays import Array, Rows
from ..core.errors import BadInput, make_unknown_name_error
from ..core.pipeline.commands import CommandSchedule
from ..core.pipeline.pipeline import Pipeline
from ..core.pipeline.seeding import SeedNamespace, derive_episode_seed
from ..core.policy.channels import get_bounds, get_names
from ..core.policy.contract import Contract
from ..core.policy.onnx_policy import Actor, Policy
from ..core.realtime.clock import NEVER_NS, to_ns
from .config import MAX_ROBOTS, ServeConfig
from .crossfade import Crossfade, OutgoingSource

_SPARE_HISTORY_VALUES = 1 << 16


class Decision(msgspec.Struct, frozen=True, gc=False):
    """The result of one tick for a batch of robots, before the limits."""

    inputs: Array
    actions: Array
    is_blended: list[bool] | None = None
    """None while no robot is in a blend."""


class PolicyRunner:
    """Computes the actions of up to `MAX_ROBOTS` robots, each of which has one row of the batch."""

    def __init__(self, policy: Policy, config: ServeConfig) -> None:
        contract = policy.contract
        self._config = config
        self._initial_contract = contract
        self.rate_hz = config.rate_hz or contract.rate_hz
        self.actor = Actor(policy, MAX_ROBOTS)
        # A policy that is swapped in may have a longer history than this one.
        spare_history_s = min(1, _SPARE_HISTORY_VALUES / len(contract.actions) / self.rate_hz)
        self.pipeline = Pipeline(
            contract,
            self.rate_hz,
            MAX_ROBOTS,
            config,
            config.limits,
            draw_commands=config.draw_commands,
            history_s=spare_history_s,
        )
        self._crossfade = Crossfade(config.blend_s, self.rate_hz, MAX_ROBOTS)
        self._in_episode = np.zeros(MAX_ROBOTS, bool)
        self._expiry_ns = np.full(self.pipeline.setpoints.shape, NEVER_NS)
        self._next_expiry_ns = NEVER_NS
        self._command_schedules = [CommandSchedule()] * MAX_ROBOTS
        self.replaced_policies: list[Policy] = []
        """The policies that a swap replaced, until `pop_unused_policies` returns them."""

    @property
    def contract(self) -> Contract:
        """The current policy's contract."""
        return self.actor.contract

    def assign_row(self, row: int, command_schedule: CommandSchedule) -> None:
        """Give `row` to a new robot, which inherits no set-points."""
        self._command_schedules[row] = command_schedule
        self._expiry_ns[row] = NEVER_NS
        self.pipeline.set_default_setpoints(row, command_schedule.held)
        self.pipeline.setpoints[row] = self.pipeline.default_setpoints[row]

    def begin_episode(self, row: int, episode: int, observation: Array) -> None:
        """Start an episode in `row`, whose first observation is `observation`."""
        seed = derive_episode_seed(self._config.seed, SeedNamespace.TEST, episode, row)
        self.pipeline.reset(row, seed, observation, command_schedule=self._command_schedules[row])
        self.actor.reset(row)
        self._crossfade.cancel_blend(row)
        self._in_episode[row] = True

    def end_episode(self, row: int) -> None:
        """Mark `row` as not driven, so that no blend waits for its ticks."""
        self._crossfade.cancel_blend(row)
        self._in_episode[row] = False

    def warm_up(self) -> None:
        """Run a small policy once while the sensors are read: a sleep leaves the processor's caches cold."""
        self.actor.policy.warm_up()

    def compute_actions(self, rows: Rows, ticks: Array, observations: Array, now_ns: int) -> Decision:
        """Compute the actions of `rows` for one tick."""
        pipeline = self.pipeline
        if now_ns >= self._next_expiry_ns:
            self._expire_setpoints(now_ns)
            # The first action of an episode has no predecessor to be continuous with.
            for row in np.arange(MAX_ROBOTS)[rows][ticks == 0]:
                self._crossfade.cancel_blend(row)
        inputs = pipeline.begin_tick(rows, ticks, observations, self.actor.contract)
        actions = self.actor(rows, inputs)
        if not self._crossfade.sources:
            return Decision(inputs, actions)

        def run_source(source: OutgoingSource, source_rows: Array, indices: Array) -> Array:
            source_inputs = pipeline.build_inputs(
                source_rows,
                ticks[indices],
                inputs[indices, : observations.shape[1]],
                source.actor.contract,
                # Drawn set-points never time out, and apply to every source.
                pipeline.setpoints if self._config.draw_commands else source.setpoints,
            )
            return source.actor(source_rows, source_inputs)

        return Decision(inputs, *self._crossfade.blend_actions(rows, actions, run_source))

    @property
    def draws_commands(self) -> bool:
        """Whether the set-points are drawn at random, and cannot be set."""
        return self._config.draw_commands

    def set_commands(self, rows: list[int], values: Mapping[str, float], now_ns: int) -> None:
        """Set the set-points `values` in `rows` until `command_timeout_s` has passed."""
        commands = self.contract.commands
        names = get_names(commands)
        if self._config.draw_commands:
            raise BadInput("this controller draws its own set-points: its draw_commands is true")
        for name, value in values.items():
            if name not in names:
                raise make_unknown_name_error("command", name, names)
            command = commands[names.index(name)]
            if not command.low <= value <= command.high:
                raise BadInput(f"{name}={value:g} is outside its bounds, [{command.low:g}, {command.high:g}]")
        for name, value in values.items():
            column = names.index(name)
            self.pipeline.setpoints[rows, column] = value
            for source in self._crossfade.sources:
                source.setpoints[rows, column] = value
            self._expiry_ns[rows, column] = now_ns + to_ns(self._config.command_timeout_s)
        self._next_expiry_ns = int(self._expiry_ns.min(initial=NEVER_NS))

    def swap_policy(self, actor: Actor) -> None:
        """Make `actor` the current policy, and blend into it in every row that is driven."""
        self._crossfade.start_blend(np.flatnonzero(self._in_episode), self.actor, self.pipeline.setpoints)
        self.replaced_policies.append(self.actor.policy)
        self.actor = actor

    def pop_unused_policies(self) -> list[Policy]:
        """Remove and return the replaced policies whose blends have ended."""
        self._crossfade.remove_finished_sources()
        blending = [source.actor.policy for source in self._crossfade.sources]
        unused = [policy for policy in self.replaced_policies if policy not in blending]
        self.replaced_policies = [policy for policy in self.replaced_policies if policy in blending]
        return unused

    def validate_swap(self, new_contract: Contract) -> None:
        """Raise BadInput unless `new` fits the pipeline, which was built for the initial policy."""
        initial = self._initial_contract
        for kind in ("observations", "actions"):
            expected = [(channel.name, channel.unit) for channel in getattr(initial, kind)]
            actual = [(channel.name, channel.unit) for channel in getattr(new_contract, kind)]
            if actual != expected:
                raise BadInput(
                    f"its {kind} are {_format_channels(actual)}, "
                    f"but the running policy's are {_format_channels(expected)}"
                )
        if new_contract.commands != initial.commands:
            raise BadInput(
                f"its commands differ from the running policy's: "
                f"got {new_contract.commands}, expected {initial.commands}"
            )
        if new_contract.rate_hz != initial.rate_hz:
            raise BadInput(f"it was made for {new_contract.rate_hz:g} Hz, not {initial.rate_hz:g} Hz")
        if new_contract.counts_ticks and new_contract.rate_hz != self.rate_hz:
            raise BadInput(f"it was made for {new_contract.rate_hz:g} Hz, not {self.rate_hz:g} Hz")
        low, high = get_bounds(initial.actions)
        new_low, new_high = get_bounds(new_contract.actions)
        wider_indices = np.flatnonzero((new_low < low) | (new_high > high))
        if len(wider_indices):
            channel = initial.actions[wider_indices[0]]
            raise BadInput(
                f"its bounds on {channel.name!r} are wider than [{channel.low:g}, {channel.high:g}], "
                "with which the controller started"
            )
        stored_s = self.pipeline.history.span_s
        if new_contract.history.span_s > stored_s:
            raise BadInput(
                f"its history spans {new_contract.history.span_s:g} s, "
                f"but only {stored_s:g} s of actions are stored"
            )

    def _expire_setpoints(self, now_ns: int) -> None:
        setpoints = self.pipeline.setpoints
        defaults = self.pipeline.default_setpoints
        is_expired = self._expiry_ns <= now_ns
        has_changed = (is_expired & (setpoints != defaults)).any(axis=1)
        self._crossfade.start_blend(np.flatnonzero(has_changed & self._in_episode), self.actor, setpoints)
        setpoints[is_expired] = defaults[is_expired]
        self._expiry_ns[is_expired] = NEVER_NS
        self._next_expiry_ns = int(self._expiry_ns.min())


def _format_channels(channels: list[tuple[str, str]]) -> str:
    return ", ".join(f"{name} ({unit})" for name, unit in channels[:20])
