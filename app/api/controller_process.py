"""A controller as a child process, which ends when its parent asks for it, or dies."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from ontick.controller.config import ServeConfig
from ontick.controller.loop import ServeReport, serve
from ontick.core.child_process import ChildProcess, connect_to_parent
from ontick.core.errors import BadInput, OntickError
from ontick.core.files import PathLike
from ontick.core.logger import logger
from ontick.core.policy.onnx_policy import Policy


class _ChildMessage(msgspec.Struct):
    """The child sends an empty one once it listens, and then its report or its error."""

    report: ServeReport | None = None
    error: str = ""
    bad_input: bool = False


@contextmanager
def start_controller_process(
    policy: PathLike, config: ServeConfig, on_exit: Callable[[], None]
) -> Iterator[Callable[[], ServeReport]]:
    """Enter once the controller listens. Yield the function that ends it and returns its report."""
    with closing(ChildProcess(__name__)) as child:

        def stop_controller() -> ServeReport:
            child.request_exit()
            report = _receive_message(child).report
            assert report is not None
            return report

        def wait_for_exit() -> None:
            child.process.wait()
            on_exit()

        try:
            child.send((os.fsencode(policy), config))
            _receive_message(child)
            threading.Thread(target=wait_for_exit, daemon=True).start()
            yield stop_controller
        except BaseException:
            child.process.terminate()  # it may not have started to watch its input yet
            raise


def _receive_message(child: ChildProcess) -> _ChildMessage:
    try:
        message = child.receive(_ChildMessage)
    except EOFError, OSError:
        raise OntickError(f"the controller died with status {child.process.wait()}") from None
    if message.error:
        error_type = BadInput if message.bad_input else OntickError
        raise error_type(message.error)
    return message


def main() -> None:
    """Serve the policy and the config that the parent sends."""
    logger.addHandler(logging.NullHandler())  # the simulator logs the same events
    stop_event = threading.Event()
    parent = connect_to_parent(stop_event.set)

    def send_message(message: _ChildMessage) -> None:
        with suppress(OSError):  # the parent has exited, which also stops this process
            parent.send(message)

    try:
        policy_path, config = parent.receive(tuple[bytes, ServeConfig])
        policy = Policy.load(os.fsdecode(policy_path))
        report = serve(policy, config, stop_event, ready=lambda: send_message(_ChildMessage()))
    except EOFError:
        return
    except OntickError as error:
        send_message(_ChildMessage(error=str(error), bad_input=isinstance(error, BadInput)))
    else:
        send_message(_ChildMessage(report))


if __name__ == "__main__":
    main()
