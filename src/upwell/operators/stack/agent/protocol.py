"""What both ends need beside the messages. Stubs and handlers are made from the descriptor, not generated."""

from typing import Any

from google.protobuf.descriptor import Descriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from upwell.operators.stack.agent import agent_pb2

SERVICE: ServiceDescriptor = agent_pb2.DESCRIPTOR.services_by_name["AutomationService"]
MESSAGE_LIMIT = ("grpc.max_receive_message_length", 16 * 1024 * 1024)
KEEPALIVE_MS = 30_000


def message_class(descriptor: Descriptor) -> Any:
    """Return the class of a method's request or result."""
    return GetMessageClass(descriptor)


def audience(namespace: str, name: str) -> str:
    """Return the audience of the tokens that a Workspace's agent takes, and no other does."""
    return f"{name}.{namespace}"
