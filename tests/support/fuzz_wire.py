"""A coverage-guided fuzzer for all that is decoded off the wire.

pip install atheris && python -m tests.support.fuzz_wire -max_total_time=120
"""

import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec


def run_all_decoders(frame):
    """Pass `frame` to every decoder. Any error but `MalformedMessage` is a finding."""
    from ontick.controller.admin.messages import decode_request
    from ontick.core.transport import handshake, protocol

    protocol.encode_version_rejection(frame)
    schemas = handshake.Hello, handshake.Welcome, protocol.Reason
    decoders = [partial(protocol.decode_payload, schema=schema) for schema in schemas]
    decoders += [lambda message: protocol.decode_status(message.flags), decode_request]
    for decoder in decoders:
        with suppress(protocol.MalformedMessage):
            decoder(protocol.decode_message(frame))


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["ontick"]):
        from ontick.controller.admin.messages import Arm, SetPoints
        from ontick.core.policy.channels import Channel
        from ontick.core.transport import handshake, protocol

    channels = (Channel("a", "m", -1, 1), Channel("b", "rad", -2, 2))
    handshakes = (
        handshake.Hello("arm", channels, channels),
        handshake.Welcome(clock="robot", rate_hz=5, policy_rate_hz=5),
    )
    seeds = [*map(msgspec.json.encode, handshakes), protocol.encode_reason("no")]
    seeds += map(msgspec.msgpack.encode, (Arm(1, 2), SetPoints("arm", {"vx": 1.0})))
    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(seeds):
            Path(corpus, str(index)).write_bytes(protocol.encode_message(protocol.MessageType.HELLO, 1, seed))
        atheris.Setup([*sys.argv, corpus], run_all_decoders)
        atheris.Fuzz()
