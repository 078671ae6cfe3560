"""Releasing the Jobs that `ctx.run_job` holds for an object that has left the selection, and gets no more attempts."""

from typing import Any

import msgspec

from upwell.kube import ApiError, Client
from upwell.objects.fields import texts_at
from upwell.runtime.cache.entry import Header
from upwell.runtime.declare.reconciler import Reconciler
from upwell.runtime.declare.rights import JOB_KIND
from upwell.runtime.handler.children.jobs import digest_on, ending_of, is_made_for, result_of
from upwell.runtime.handler.children.ledger import record_on

Object = dict[str, Any]


async def held_jobs(client: Client, reconciler: Reconciler, parent: Header) -> list[Object]:
    """Return the Jobs that have the finalizer for `parent`, as the server has them now."""
    refs = record_on(parent, reconciler).held_jobs
    jobs = [await client.get(JOB_KIND, ref.name, namespace=ref.namespace) for ref in refs]
    return [
        job
        for job in filter(None, jobs)
        if reconciler.cleanup_finalizer in texts_at(job, "metadata", "finalizers")
        and is_made_for(job["metadata"], parent.uid)
    ]


def with_results(reconciler: Reconciler, parent: Header, jobs: list[Object]) -> dict[str, str]:
    """Return the annotation that records how `jobs` have ended. Empty if there is nothing new."""
    record = record_on(parent, reconciler)
    results = {digest_on(job): result_of(job, ending) for job in jobs if (ending := ending_of(job))}
    if results.keys() <= record.results.keys():
        return {}
    record.results |= results | record.results
    return {reconciler.record_annotation: msgspec.json.encode(record).decode()}


async def release(client: Client, reconciler: Reconciler, job: Object) -> None:
    """Take the finalizer off this very version of `job`: a later one may have a result to record."""
    metadata = job["metadata"]
    kept = [each for each in metadata["finalizers"] if each != reconciler.cleanup_finalizer]
    patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": kept}}
    try:
        await client.patch(JOB_KIND, metadata["name"], patch, namespace=metadata["namespace"])
    except ApiError as error:
        if error.code != 404:
            raise
