"""Where an outcome goes.

A `Sink` takes the outcome of one attempt. `StatusSink` has a `Draft` turn it into a `Report`, which the `StatusWriter`
sends. `EventSink` is for someone else's kind, whose status is not ours. Both end in the `Recorder` of Events.
"""
