"""Finding the Events about an object, in either API's shape."""

from collections.abc import Iterable
from datetime import datetime

from upwell.objects.fields import NEVER, Object, map_at, text_at, time_at


class EventIndex:
    """Finds Events by their object: by uid, since a StatefulSet's pods reuse names, and by name if there is none."""

    def __init__(self, events: Iterable[Object]) -> None:
        self._by_name: dict[tuple[str, str, str], list[Object]] = {}
        self._by_reason: dict[tuple[str, str], list[Object]] = {}
        for event in events:
            about = subject_of(event)
            self._by_reason.setdefault((text_at(about, "namespace"), text_at(event, "reason")), []).append(event)
            key = text_at(about, "kind"), text_at(about, "namespace"), text_at(about, "name")
            self._by_name.setdefault(key, []).append(event)

    def about(self, obj: Object) -> list[Object]:
        """Return the Events about `obj`."""
        metadata = map_at(obj, "metadata")
        name, uid = text_at(metadata, "name"), text_at(metadata, "uid")
        events = self._by_name.get((text_at(obj, "kind"), text_at(metadata, "namespace"), name), ())
        # The kubelet gives its node's name as the uid.
        return [event for event in events if not uid or text_at(subject_of(event), "uid") in (uid, "", name)]

    def with_reason(self, namespace: str, reason: str) -> list[Object]:
        """Return the Events with this reason, whatever they are about."""
        return self._by_reason.get((namespace, reason), [])


def last_seen(event: Object) -> datetime:
    """Return when `event` last happened, in either API's shape."""
    return (
        time_at(event, "series", "lastObservedTime")
        or time_at(event, "lastTimestamp")
        or time_at(event, "deprecatedLastTimestamp")
        or time_at(event, "eventTime")
        or time_at(event, "metadata", "creationTimestamp")
        or NEVER
    )


def subject_of(event: Object) -> Object:
    """Return the reference to what `event` is about."""
    return map_at(event, "involvedObject") or map_at(event, "regarding")
