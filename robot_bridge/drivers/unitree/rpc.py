"""The messages of Unitree's remote procedure calls, of the package `unitree_api`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from cyclonedds.idl import IdlStruct
from cyclonedds.idl.types import byte, int32, int64, sequence


@dataclass
class RequestIdentity(IdlStruct, typename="unitree_api.msg.dds_.RequestIdentity_"):
    """A response repeats it."""

    id: int64
    api_id: int64


@dataclass
class RequestLease(IdlStruct, typename="unitree_api.msg.dds_.RequestLease_"):
    """Zero for a call that needs no lease."""

    id: int64


@dataclass
class RequestPolicy(IdlStruct, typename="unitree_api.msg.dds_.RequestPolicy_"):
    """How a server handles a request."""

    priority: int32
    noreply: bool


@dataclass
class RequestHeader(IdlStruct, typename="unitree_api.msg.dds_.RequestHeader_"):
    """The header of a `Request`."""

    identity: RequestIdentity
    lease: RequestLease
    policy: RequestPolicy


@dataclass
class Request(IdlStruct, typename="unitree_api.msg.dds_.Request_"):
    """`parameter` is JSON."""

    header: RequestHeader
    parameter: str
    binary: Annotated[Sequence[int], sequence(byte)]


@dataclass
class ResponseStatus(IdlStruct, typename="unitree_api.msg.dds_.ResponseStatus_"):
    """Zero is success."""

    code: int32


@dataclass
class ResponseHeader(IdlStruct, typename="unitree_api.msg.dds_.ResponseHeader_"):
    """The header of a `Response`."""

    identity: RequestIdentity
    status: ResponseStatus


@dataclass
class Response(IdlStruct, typename="unitree_api.msg.dds_.Response_"):
    """`data` is JSON."""

    header: ResponseHeader
    data: str
    binary: Annotated[Sequence[int], sequence(byte)]


def encode_request(request_id: int, api_id: int) -> bytes:
    """Return a serialized request that has no parameters, and expects a response."""
    header = RequestHeader(RequestIdentity(request_id, api_id), RequestLease(0), RequestPolicy(0, False))
    return Request(header, "{}", []).serialize()
