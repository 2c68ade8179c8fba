"""Puts into an external model's graph all that its export left out.

That is order, pose, scales, clips, clocks, stacking and its previous output. What it must remember from one
tick to the next travels in the policy's `state`, which is zeros at the start of an episode.
"""

import numpy as np
import onnx

from ....core.arrays import Array
from ....core.errors import BadInput
from ....core.pipeline.action_history import HistorySpec
from ....core.policy.channels import get_bounds, get_indices
from ....core.policy.contract import Interface, Phase
from ..graph_builder import GraphBuilder
from .external_model import ExternalModel
from .input_layout import compute_input_columns, count_frames
from .spec import AdoptSpec, InputTerm

_REST_COMMAND_NORM = 0.01
"""Below this norm of the commands, a clock with a `rest_phase` reads that phase."""


class Wrapper:
    """`interface` is that of the wrapped policy. `task_levels` applies if the model's output is discrete."""

    def __init__(
        self, spec: AdoptSpec, model: ExternalModel, history: HistorySpec, task_levels: int | None
    ) -> None:
        self._spec = spec
        self._model = model
        self._history = history
        self._builder = GraphBuilder()
        self._action_dim = len(spec.actions.names)
        self._term_names = [self._get_term_names(term) for term in spec.inputs]
        term_widths = [len(names) for names in self._term_names]
        self._input_columns = compute_input_columns(spec, term_widths, model.observation_ports)
        output_size = model.bind_input_sizes([len(columns) for columns in self._input_columns])
        is_discrete = not model.has_float_output or output_size != self._action_dim
        self._levels = spec.actions.levels or (task_levels if is_discrete else None)
        self._validate_output_size(output_size)
        self._past_frame_count = count_frames(spec) - 1
        self._state_columns = self._allocate_state(sum(term_widths))
        self._next_state: dict[str, str] = {}
        clock_terms = [term for term in spec.inputs if term.period_s and not term.fast_period_s]
        periods = dict.fromkeys(term.period_s for term in clock_terms if term.period_s)
        self.interface = Interface(
            observations=spec.list_observations(),
            actions=tuple(spec.actions.create_channels()),
            commands=spec.list_commands(),
            clocks=tuple(Phase(f"phase_{period_s:g}s", period_s) for period_s in periods),
            history=history,
            state_size=sum(map(len, self._state_columns.values())),
        )

    def build_model(self) -> onnx.ModelProto:
        """Return the whole policy graph, without its contract."""
        builder = self._builder
        frame = builder.concatenate_columns(
            self._build_term(index) for index in range(len(self._spec.inputs))
        )
        frames = self._stack_frames(builder.clip_values(frame, self._spec.input_clip))
        arguments = [builder.select_columns(frames, columns) for columns in self._input_columns]
        recurrent_slots = [f"recurrent {index}" for index in range(len(self._model.state_sizes))]
        output, *recurrent_states = self._model.add_call(
            builder, [*arguments, *map(self._read_state, recurrent_slots)]
        )
        self._next_state |= dict(zip(recurrent_slots, recurrent_states, strict=True))
        outputs = self._build_outputs(output)
        if self._state_columns:
            outputs["next_state"] = builder.concatenate_columns(
                self._next_state[slot] for slot in self._state_columns
            )
        return self._model.create_model(builder, self.interface.input_widths, outputs)

    def _get_term_names(self, term: InputTerm) -> tuple[str, ...]:
        match term.source:
            case "previous_action" | "tracking_error":
                return self._spec.actions.names
            case "action_history":
                if not self._history.count:
                    raise BadInput(
                        "an input from action_history needs a task, and trained_with: {delay_s: ...}"
                    )
                return self._spec.actions.names * self._history.count
            case "clock":
                return tuple(
                    function for function in term.order or ("sin", "cos") for _ in term.phases or (0,)
                )
            case "constant":
                return tuple(map(str, range(len(term.value))))
        return term.names

    def _validate_output_size(self, output_size: int) -> None:
        expected_size = self._action_dim
        meaning = "one for each action"
        if self._levels and self._model.has_float_output:
            expected_size *= self._levels
            meaning = f"a score for each of {self._levels} levels"
        if output_size != expected_size:
            raise BadInput(
                f"the model does not run with {self._action_dim} actions: "
                f"its output has {output_size} values, expected {expected_size}, {meaning}"
            )

    def _allocate_state(self, frame_width: int) -> dict[str, range]:
        spec = self._spec
        sources = {term.source for term in spec.inputs}
        slot_sizes = {
            "started": int(self._past_frame_count > 0 and spec.fill == "repeat"),
            "output": self._action_dim * ("previous_action" in sources),
            "action": self._action_dim * ("tracking_error" in sources or spec.actions.incremental),
            "frames": self._past_frame_count * frame_width,
        }
        slot_sizes |= {f"recurrent {index}": size for index, size in enumerate(self._model.state_sizes)}
        slot_sizes |= {f"phase {index}": 1 for index, term in enumerate(spec.inputs) if term.fast_period_s}
        slot_ends = np.cumsum(list(slot_sizes.values())).tolist()
        return {
            slot: range(end - size, end)
            for (slot, size), end in zip(slot_sizes.items(), slot_ends, strict=True)
            if size
        }

    def _read_state(self, slot: str) -> str:
        return self._builder.select_columns("state", self._state_columns[slot])

    def _stack_frames(self, frame: str) -> str:
        """Return the present frame followed by the past ones, newest first."""
        if not self._past_frame_count:
            return frame
        builder = self._builder
        past_frames = self._read_state("frames")
        if self._spec.fill == "repeat":
            has_started = builder.add_node("Greater", self._read_state("started"), 0.0)
            repeated_frame = builder.add_node("Tile", frame, [1, self._past_frame_count])
            past_frames = builder.add_node("Where", has_started, past_frames, repeated_frame)
            self._next_state["started"] = self._broadcast_constant([1.0])
        frames = builder.concatenate_columns([frame, past_frames])
        self._next_state["frames"] = builder.select_columns(frames, range(len(self._state_columns["frames"])))
        return frames

    def _build_term(self, index: int) -> str:
        builder = self._builder
        term = self._spec.inputs[index]
        names = self._term_names[index]
        offset = term.get_values("offset", names)
        match term.source:
            case "robot":
                value = self._read_observations(names)
                offset += self._get_default_pose(names)
            case "command":
                value = self._read_commands(names)
            case "clock":
                value = self._build_clock(term, f"phase {index}")
            case "previous_action":
                value = self._read_state("output")
            case "tracking_error":
                value = builder.add_node("Sub", self._read_observations(names), self._read_previous_action())
            case "action_history":
                value = "history"
            case "constant":
                value = self._broadcast_constant(list(term.value))
        clipped = builder.clip_values(builder.add_node("Sub", value, offset), term.clip)
        return builder.add_node("Mul", clipped, term.get_values("scale", names, 1))

    def _build_clock(self, term: InputTerm, slot: str) -> str:
        """Return each function of `term.order`, at each of `term.phases`."""
        builder = self._builder
        assert term.period_s
        assert self._spec.rate_hz
        if term.fast_period_s and term.fast_command:
            phase = self._read_state(slot)
            speed_fraction = builder.clip_values(
                builder.add_node("Div", self._build_command_norm(), term.fast_command), 1
            )
            extra_hz = builder.add_node("Mul", speed_fraction, 1 / term.fast_period_s - 1 / term.period_s)
            frequency_hz = builder.add_node("Add", extra_hz, 1 / term.period_s)
            next_phase = builder.add_node(
                "Add", phase, builder.add_node("Div", frequency_hz, float(self._spec.rate_hz))
            )
            self._next_state[slot] = builder.add_node("Mod", next_phase, 1.0, fmod=1)
        else:
            clock_index = [clock.period_s for clock in self.interface.clocks].index(term.period_s)
            first_column = len(self.interface.observations) + len(self.interface.commands)
            phase = builder.select_columns("observation", [first_column + clock_index])
        phases = builder.add_node("Add", phase, np.array(term.phases or (0,), np.float32))
        if term.rest_phase is not None:
            is_at_rest = builder.add_node("Less", self._build_command_norm(), _REST_COMMAND_NORM)
            phases = builder.add_node("Where", is_at_rest, term.rest_phase, phases)
        angles = builder.add_node("Mul", phases, 2 * np.pi)
        return builder.concatenate_columns(
            builder.add_node(function.title(), angles) for function in term.order or ("sin", "cos")
        )

    def _build_command_norm(self) -> str:
        if not self.interface.commands:
            raise BadInput("a clock's rest_phase and fast_period_s need an input from command")
        commands = self._read_commands(tuple(command.name for command in self.interface.commands))
        squares = self._builder.add_node("Mul", commands, commands)
        return self._builder.add_node("Sqrt", self._builder.add_node("ReduceSum", squares, [1]))

    def _build_outputs(self, output: str) -> dict[str, str]:
        builder = self._builder
        actions = self._spec.actions
        low, high = get_bounds(self.interface.actions)
        outputs = {}
        offset: Array | str
        if self._levels:
            if self._model.has_float_output:
                scores = builder.add_node("Reshape", output, [0, self._action_dim, self._levels])
                best_levels = builder.add_node("ArgMax", scores, axis=2, keepdims=0)
                output = builder.add_node("Cast", best_levels, to=onnx.TensorProto.FLOAT)
            choice = builder.add_node("Cast", output, to=onnx.TensorProto.INT64)
            outputs["choice"] = builder.add_node(
                "Reshape", choice, [0] if self._action_dim == 1 else [0, self._action_dim]
            )
            scale = (high - low) / (self._levels - 1)
            offset = low
        else:
            output = builder.clip_values(output, actions.clip)
            scale = actions.get_values("scale", actions.names, 1)
            offset = self._read_previous_action() if actions.incremental else self._get_action_offset()
        unbounded_action = builder.add_node("Add", builder.add_node("Mul", output, scale), offset)
        action = builder.add_node("Min", builder.add_node("Max", unbounded_action, low), high)
        self._next_state["output"] = output
        if "action" in self._state_columns:
            self._next_state["action"] = builder.add_node("Sub", action, self._get_action_offset())
        return {"action": action} | outputs

    def _read_observations(self, names: tuple[str, ...]) -> str:
        return self._builder.select_columns("observation", get_indices(self.interface.observations, names))

    def _read_commands(self, names: tuple[str, ...]) -> str:
        columns = len(self.interface.observations) + get_indices(self.interface.commands, names)
        return self._builder.select_columns("observation", columns)

    def _read_previous_action(self) -> str:
        """It is stored relative to the offset, so that zeros mean the default pose."""
        return self._builder.add_node("Add", self._read_state("action"), self._get_action_offset())

    def _get_action_offset(self) -> Array:
        actions = self._spec.actions
        offset: Array = actions.get_values("offset", actions.names) + self._get_default_pose(actions.names)
        return offset

    def _get_default_pose(self, names: tuple[str, ...]) -> Array:
        return np.array([self._spec.default_pose.get(name, 0) for name in names], np.float32)

    def _broadcast_constant(self, values: list[float]) -> str:
        batch_shape = self._builder.add_node("Shape", self._builder.select_columns("observation", [0]))
        return self._builder.add_node("Expand", [values], batch_shape)
