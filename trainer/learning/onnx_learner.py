"""The fast path: the update is traced once, and runs in onnxruntime on buffers that are bound once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array
from ...core.policy.onnx_runtime import Session, bind_buffers, open_session
from ..networks.normalizer import InputScaling
from ..networks.q_network import NetworkFunction, QNetwork
from ..onnx_export.tracing import EXAMPLE_BATCH_SIZE, trace_to_onnx
from ..plan import TrainingPlan, WeightsName
from .learner import Learner
from .update import Batch, LearnerState, UpdateParams, compute_update, create_initial_state

type BoundFunction = Callable[[Array], Array]


class OnnxLearner(Learner):
    """The state is double-buffered: an update reads one copy and writes the other."""

    def __init__(self, plan: TrainingPlan) -> None:
        super().__init__(plan, QNetwork(plan))
        initial_state = create_initial_state(self.network.initial_weights)
        self._states = [LearnerState(*(tensor.numpy().copy() for tensor in initial_state)) for _ in range(2)]
        self._state_index = 0
        update_session = self._trace_update(plan)
        self._update_runs = [
            bind_buffers(
                update_session, self._get_update_inputs(state), _name_outputs(next_state, self.td_errors)
            )
            for state, next_state in (self._states, self._states[::-1])
        ]
        self._function_sessions: dict[NetworkFunction, Session] = {}
        self._bound_functions: dict[tuple[NetworkFunction, int], list[BoundFunction]] = {}
        """One for each copy of the state."""

    def get_state(self) -> LearnerState[Array]:
        """Return the current copy of the state."""
        return self._states[self._state_index]

    def set_state(self, state: LearnerState[Array]) -> None:
        """Copy `state` into the bound buffers."""
        for buffer, values in zip(self.get_state(), state, strict=True):
            buffer[:] = values

    def update(self) -> None:
        """Run the update's graph, and switch to the copy that it wrote."""
        self._update_runs[self._state_index]()
        self._state_index ^= 1

    def run_network(self, function: NetworkFunction, inputs: Array) -> Array:
        """Run the graph of `function`, which is traced once, and bound once for each number of rows."""
        key = function, len(inputs)
        if key not in self._bound_functions:
            self._bound_functions[key] = [
                self._bind_function(*key, state.weights, self.params.scaling) for state in self._states
            ]
        return self._bound_functions[key][self._state_index](inputs)

    def snapshot_network(
        self, function: NetworkFunction, row_count: int, weights_name: WeightsName
    ) -> BoundFunction:
        """Bind the graph of `function` to copies."""
        weights = getattr(self.get_state(), weights_name).copy()
        scaling = InputScaling(*(array.copy() for array in self.params.scaling))
        return self._bind_function(function, row_count, weights, scaling)

    def _get_update_inputs(self, state: LearnerState[Array]) -> dict[str, Array]:
        return state._asdict() | self.batch._asdict() | self.params._asdict()

    def _trace_update(self, plan: TrainingPlan) -> Session:
        def run_update(**tensors: Tensor) -> dict[str, Tensor]:
            state = LearnerState(*(tensors[name] for name in LearnerState._fields))
            batch = Batch(*(tensors[name] for name in Batch._fields))
            params = UpdateParams(*(tensors[name] for name in UpdateParams._fields))
            return _name_outputs(*compute_update(plan, self.network, state, batch, params))

        arrays = self._get_update_inputs(self.get_state())
        model = trace_to_onnx(run_update, {name: torch.tensor(array) for name, array in arrays.items()})
        return open_session(model.SerializeToString())

    def _trace_function(self, function: NetworkFunction) -> Session:
        def run_function(inputs: Tensor, weights: Tensor, mean: Tensor, gain: Tensor) -> dict[str, Tensor]:
            return {"result": function(weights, InputScaling(mean, gain), inputs)}

        example_inputs = {
            "inputs": torch.zeros(EXAMPLE_BATCH_SIZE, self.network.input_dim),
            "weights": self.network.initial_weights,
            "mean": torch.tensor(self.params.input_mean),
            "gain": torch.tensor(self.params.input_gain),
        }
        model = trace_to_onnx(run_function, example_inputs, batched_names={"inputs", "result"})
        return open_session(model.SerializeToString())

    def _bind_function(
        self, function: NetworkFunction, row_count: int, weights: Array, scaling: InputScaling[Array]
    ) -> BoundFunction:
        if function not in self._function_sessions:
            self._function_sessions[function] = self._trace_function(function)
        session = self._function_sessions[function]
        input_buffer = np.zeros((row_count, self.network.input_dim), np.float32)
        result = np.zeros((row_count, *session.get_outputs()[0].shape[1:]), np.float32)
        arrays = {"inputs": input_buffer, "weights": weights} | scaling._asdict()
        run_session = bind_buffers(session, arrays, {"result": result})

        def run_function(inputs: Array) -> Array:
            input_buffer[:] = inputs
            run_session()
            return result

        return run_function


def _name_outputs[T](next_state: LearnerState[T], td_errors: T) -> dict[str, T]:
    outputs = {f"next_{name}": value for name, value in next_state._asdict().items()}
    return outputs | {"td_errors": td_errors}
