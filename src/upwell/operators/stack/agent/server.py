"""Serving `Automation` over gRPC: every call passes the guard, and every Pulumi failure becomes a result."""

from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from upwell.operators.stack.agent.agent_pb2 import OperationResult, Progress
from upwell.operators.stack.agent.auth import Guard, Refused
from upwell.operators.stack.agent.protocol import KEEPALIVE_MS, MESSAGE_LIMIT, SERVICE, message_class
from upwell.operators.stack.agent.pulumi import PulumiError
from upwell.operators.stack.agent.service import Automation, UnknownOperation

_OPTIONS = (
    MESSAGE_LIMIT,
    ("grpc.so_reuseport", 0),  # Or two agents could share a port, and each get half of the calls.
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
)


def create_server(automation: Automation, guard: Guard) -> grpc.aio.Server:
    """Return a server that has no port yet."""
    handlers = {method.name: _handler(method, automation, guard) for method in SERVICE.methods}
    return grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)], options=_OPTIONS
    )


def _handler(method: MethodDescriptor, automation: Automation, guard: Guard) -> "grpc.RpcMethodHandler[Any, Any]":
    request_class, result_class = message_class(method.input_type), message_class(method.output_type)

    async def unary(request: Message, context: "grpc.aio.ServicerContext[Any, Any]") -> object:
        await _admit(guard, context)
        try:
            return await automation.unary[method.name](request)
        except PulumiError as error:
            return result_class(error=error.info)
        except UnknownOperation as error:
            await context.abort(grpc.StatusCode.NOT_FOUND, str(error))

    async def streaming(request: Message, context: "grpc.aio.ServicerContext[Any, Any]") -> AsyncIterator[Progress]:
        await _admit(guard, context)
        try:
            async for progress in automation.streaming[method.name](request):
                yield progress
        except PulumiError as error:
            yield Progress(result=OperationResult(error=error.info))
        except UnknownOperation as error:
            await context.abort(grpc.StatusCode.NOT_FOUND, str(error))

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(streaming, request_class.FromString, result_class.SerializeToString)
    return grpc.unary_unary_rpc_method_handler(unary, request_class.FromString, result_class.SerializeToString)


async def _admit(guard: Guard, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
    metadata: Any = context.invocation_metadata() or ()
    scheme, _, token = str(dict(metadata).get("authorization", "")).partition(" ")
    if scheme.lower() != "bearer" or not token:
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the call carries no bearer token")
    try:
        await guard.admit(token)
    except Refused as refusal:
        await context.abort(refusal.code, str(refusal))
