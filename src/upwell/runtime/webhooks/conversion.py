"""Answering a ConversionReview."""

import asyncio
import logging
from typing import Any

import msgspec

from upwell.kube.encoding import encode_json
from upwell.model.conversion import convert
from upwell.model.versions import Versions
from upwell.runtime.webhooks import refusals
from upwell.runtime.webhooks.reviews import conversion_answer, conversion_request
from upwell.status.cause import ObjectRef
from upwell.status.redaction import Redactor

_OBJECTS_AT_ONCE = 50

_decode = msgspec.json.Decoder(dict[str, Any]).decode

log = logging.getLogger("upwell")


async def answer(versions: Versions, body: bytes) -> bytes:
    """Return the answer to a review. Raises only for a body that is no review."""
    request, converted = conversion_request(body), []
    for count, raw in enumerate(request.objects, 1):
        obj = _decode(raw)
        try:
            converted.append(msgspec.Raw(encode_json(convert(versions, obj, request.api_version))))
        except (Exception, SystemExit) as error:
            ref = ObjectRef.of(obj)
            what = f"{ref.kind} {'/'.join(filter(None, (ref.namespace, ref.name)))}"
            message = f"cannot convert {what} to {request.api_version}: {refusals.described(error)}"
            message = refusals.safe(message, Redactor())
            log.error("%s", message, exc_info=error)
            return conversion_answer(request.uid, result={"status": "Failure", "message": message})
        if count % _OBJECTS_AT_ONCE == 0:
            await asyncio.sleep(0)  # A long list must not hold up the other requests.
    return conversion_answer(request.uid, result={"status": "Success"}, convertedObjects=converted)
