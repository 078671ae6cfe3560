"""A catalog's Serving and Progressing, from the outcome of an attempt. Pure."""

from upwell import Outcome
from upwell.operators.extension.catalog.cache import CatalogCache
from upwell.operators.extension.kinds import ClusterCatalog
from upwell.operators.extension.kinds.catalog import SERVING
from upwell.operators.extension.kinds.common import BLOCKED, PROGRESSING, RETRYING, SUCCEEDED


def project_catalog(catalog: ClusterCatalog, outcome: Outcome) -> None:
    """Set the catalog's own conditions."""
    status, cache = catalog.status, outcome.noted(CatalogCache)
    if cache and cache.content:
        remark = "some of it cannot be read and is left out; see status.skipped" if status.skipped else ""
        status.set_condition(SERVING, True, "Available", remark)
    else:
        status.resolved_source = status.last_unpacked = status.skipped = None
        switched_off = catalog.spec.availability_mode == "Unavailable"
        status.set_condition(SERVING, False, "UserSpecifiedUnavailable" if switched_off else "Unavailable")
    if failure := outcome.failure:
        reason = BLOCKED if failure.terminal else RETRYING
        status.set_condition(PROGRESSING, not failure.terminal, reason, failure.message)
    elif outcome.finished:
        status.set_condition(PROGRESSING, True, SUCCEEDED)
    else:
        status.remove_condition(PROGRESSING)  # It tells how the last load ended, and that was of another spec.
