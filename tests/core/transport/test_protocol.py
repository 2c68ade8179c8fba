import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from ontick.core.transport import handshake, protocol
from ontick.core.transport.protocol import MalformedMessage, MessageType
from tests.support.fuzz_wire import run_all_decoders

INT64_VALUES = st.integers(-(2**63), 2**63 - 1)
HELLO_TEMPLATE = b'{"name":%s,"observations":[{"name":"a","unit":"m"}],"actions":[{"name":"b","unit":"N"%s}]}'


def test_header_is_laid_out_as_the_manual_says():
    frame = protocol.encode_message(
        MessageType.ACTION, 5, b"\0\0\x80\x3f", flags=1, episode=2, sequence=3, time_ns=4, delay_ns=-1
    )
    expected_hex = (
        "01 06 0100 02000000 0500000000000000 0300000000000000 0400000000000000 ffffffffffffffff 0000803f"
    )
    assert frame == bytes.fromhex(expected_hex)


@given(
    st.builds(
        protocol.Message,
        kind=st.sampled_from(MessageType),
        flags=st.integers(0, 2**16 - 1),
        episode=st.integers(0, 2**32 - 1),
        session=st.integers(0, 2**64 - 1),
        sequence=st.integers(0, 2**48 - 1),
        time_ns=INT64_VALUES,
        delay_ns=INT64_VALUES,
        payload=st.binary(),
    )
)
def test_messages_survive_the_round_trip(message):
    assert protocol.decode_message(protocol.encode_message(**asdict(message))) == message


VALID_HELLO = protocol.encode_message(
    MessageType.HELLO, 1, HELLO_TEMPLATE % (b'"arm"', b',"low":-1,"high":1')
)


def decode_hello(frame):
    return protocol.decode_payload(protocol.decode_message(frame), handshake.Hello)


def test_hello_truncated_anywhere_is_rejected():
    assert decode_hello(VALID_HELLO).name == "arm"
    for length in range(len(VALID_HELLO)):
        with pytest.raises(MalformedMessage):
            decode_hello(VALID_HELLO[:length])


@given(st.integers(0, len(VALID_HELLO) - 1), st.binary(min_size=1, max_size=8))
def test_damaged_message_is_rejected_as_malformed_or_decodes_to_its_own_bytes(offset, noise):
    frame = VALID_HELLO[:offset] + noise + VALID_HELLO[offset + len(noise) :]
    run_all_decoders(frame)  # any exception but MalformedMessage fails the test
    has_valid_version = frame[0] == protocol.VERSION or frame[1] == MessageType.BYE
    has_valid_sequence = frame[22:24] == bytes(2)
    if has_valid_version and frame[1] in MessageType and has_valid_sequence:
        assert protocol.encode_message(**asdict(protocol.decode_message(frame)))[1:] == frame[1:]
    else:
        with pytest.raises(MalformedMessage):
            protocol.decode_message(frame)


@pytest.mark.parametrize(
    "frame",
    [
        b"",
        protocol.encode_message(MessageType.ACTION, 1)[:-1],
        b"\2" + protocol.encode_message(MessageType.ACTION, 1)[1:],
        b"\1\x63" + protocol.encode_message(MessageType.ACTION, 1)[2:],
        protocol.encode_message(MessageType.OBSERVATION, 1, sequence=2**64 - 1),
        protocol.encode_message(MessageType.ACTION, 1, bytes(protocol.MAX_MESSAGE_BYTES)),
    ],
    ids=["empty", "truncated", "version", "kind", "sequence", "oversized"],
)
def test_bad_header_is_rejected(frame):
    with pytest.raises(MalformedMessage):
        protocol.decode_message(frame)


@pytest.mark.parametrize(
    "payload",
    [
        HELLO_TEMPLATE % (b'"arm"', b""),
        HELLO_TEMPLATE % (b'"\\u001b[2J"', b',"low":-1,"high":1'),
        HELLO_TEMPLATE % (b'"\xff"', b',"low":-1,"high":1'),
        HELLO_TEMPLATE % (b'"arm"', b',"low":1,"high":-1'),
        b'{"x":' + b"[" * 50_000,
    ],
    ids=["unbounded", "escape", "not-utf-8", "low-above-high", "deep"],
)
def test_bad_hello_is_rejected(payload):
    with pytest.raises(MalformedMessage):
        protocol.decode_payload(
            protocol.decode_message(protocol.encode_message(MessageType.HELLO, 1, payload)), handshake.Hello
        )
