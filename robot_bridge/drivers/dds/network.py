"""A DDS participant on one interface, whose readers and writers carry serialized messages."""

import socket
import time
from functools import cache
from typing import Any, NamedTuple, Self

from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication, BuiltinTopicDcpsSubscription
from cyclonedds.core import DDSException
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import IdlStruct
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from ....core.config.conversion import project_fields
from ....core.errors import OntickError, make_unknown_name_error
from .config import LOOPBACK_INTERFACE, DdsConfig

DISCOVERY_TIMEOUT_S = 2.0
_MAX_ENDPOINT_COUNT = 10_000

# While a peer is unreachable, Linux queues up to 208 KiB for it. A smaller send buffer would then block.
# Cyclone 11 cannot read the type descriptions of Fast DDS (vendor 1.15) or Cyclone 0.10 (vendor 1.16), so it
# matches their types by name.
_DOMAIN_XML = """
<General><Interfaces><NetworkInterface name="{interface}"/></Interfaces></General>
<Discovery><InterfaceFiltering>strict</InterfaceFiltering><SPDPInterval>1s</SPDPInterval></Discovery>
<Internal><SocketSendBufferSize max="1MiB"/></Internal>
<Compatibility><IgnoreTypeInformation>1.15,1.16</IgnoreTypeInformation></Compatibility>
"""
# On loopback, Cyclone 0.10 and a ROS node that is limited to localhost discover by unicast, at fixed ports.
_LOOPBACK_XML = """
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex><Peers><Peer Address="127.0.0.1" PruneDelay="inf"/></Peers>
</Discovery>
"""


class TopicSpec(NamedTuple):
    """A topic's DDS name and type, and the USER_DATA of its readers and writers."""

    name: str
    message_type: type[IdlStruct]
    user_data: bytes = b""


class DiscoveredTopic(NamedTuple):
    """A topic that other programs use."""

    name: str
    type_name: str
    writer_count: int
    reader_count: int

    def format_counts(self) -> str:
        """Return the numbers of its endpoints, for a listing."""
        return f"publishers: {self.writer_count}, subscribers: {self.reader_count}"


class Writer:
    """Publishes serialized messages. It never blocks, and retransmits only the newest message."""

    def __init__(self, writer: DataWriter[Any]) -> None:
        self._writer = writer

    def publish(self, payload: bytes) -> None:
        """Send `payload`, which is CDR with its encapsulation header."""
        self._writer.write(self._writer.data_type(payload))

    def has_subscriber(self) -> bool:
        """Return whether a reader of another participant is matched."""
        return bool(self._writer.get_matched_subscriptions())


class Network:
    """This process's participant in one domain. Use `get_network`."""

    def __init__(self, config: DdsConfig) -> None:
        interface_names = [name for _, name in socket.if_nameindex()]
        if config.interface not in interface_names:
            raise make_unknown_name_error("network interface", config.interface, interface_names)
        xml = _DOMAIN_XML.format(interface=config.interface)
        if config.interface == LOOPBACK_INTERFACE:
            xml += _LOOPBACK_XML
        try:
            self._domain = Domain(config.domain, xml)
        except DDSException:
            raise OntickError(
                f"cannot join DDS domain {config.domain} on {config.interface}: the interface must be up "
                "with an IPv4 address, and a process can use only one interface for a domain"
            ) from None
        self._participant = DomainParticipant(config.domain)

    def create_reader(self, topic: TopicSpec, depth: int) -> DataReader[Any]:
        """Return a reader of the newest `depth` messages. Being best-effort, it matches every writer."""
        qos = _create_qos(topic, Policy.Reliability.BestEffort, Policy.History.KeepLast(depth))
        return DataReader(self._participant, self._create_topic(topic), qos)

    def create_writer(self, topic: TopicSpec) -> Writer:
        """Return a writer. Being reliable, it matches every reader."""
        qos = _create_qos(topic, Policy.Reliability.Reliable(0), Policy.History.KeepLast(1))
        return Writer(DataWriter(self._participant, self._create_topic(topic), qos))

    def discover_topics(self) -> list[DiscoveredTopic]:
        """Listen for `DISCOVERY_TIMEOUT_S`, and return the topics of other participants, sorted by name."""
        time.sleep(DISCOVERY_TIMEOUT_S)
        written = self._list_endpoints(BuiltinTopicDcpsPublication)
        subscribed = self._list_endpoints(BuiltinTopicDcpsSubscription)
        return [
            DiscoveredTopic(*topic, written.count(topic), subscribed.count(topic))
            for topic in sorted({*written, *subscribed})
        ]

    def _list_endpoints(self, builtin_topic: Any) -> list[tuple[str, str]]:
        endpoints = BuiltinDataReader(self._participant, builtin_topic).take(_MAX_ENDPOINT_COUNT)
        return [
            (endpoint.topic_name, endpoint.type_name)
            for endpoint in endpoints
            if endpoint.sample_info.valid_data and endpoint.participant_key != self._participant.guid
        ]

    def _create_topic(self, topic: TopicSpec) -> Topic[Any]:
        return Topic(self._participant, topic.name, _get_opaque_type(topic.message_type))


def get_network(config: DdsConfig) -> Network:
    """Return the participant for `config`. A process has one for each domain, until it exits."""
    return _create_network(project_fields(config, DdsConfig))


def get_type_name(message_type: type[IdlStruct]) -> str:
    """Return the name of `message_type` on the network."""
    return message_type.__idl__.idl_transformed_typename


def escape_name(name: str) -> str:
    """Return a name that came from the network, without control characters."""
    return name if name.isprintable() else ascii(name)


_create_network = cache(Network)


def _create_qos(topic: TopicSpec, *policies: Any) -> Qos:
    return Qos(*policies, Policy.IgnoreLocal.Participant, Policy.Userdata(topic.user_data))


@cache
def _get_opaque_type(message_type: type[IdlStruct]) -> Any:
    """Return `message_type` with samples that stay serialized, since its Python codec is slow."""

    class OpaqueMessage:
        __idl__ = message_type.__idl__

        def __init__(self, payload: bytes) -> None:
            self.payload = payload

        def serialize(self, **_: Any) -> bytes:
            return self.payload

        @classmethod
        def deserialize(cls, payload: bytes) -> Self:
            return cls(payload)

        deserialize_key = deserialize

    return OpaqueMessage
