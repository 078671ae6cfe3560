"""The control loop of one kind.

The `Controller` turns changes into due attempts, and its workers run them. An `Attempt` supervises the handler, works
out the outcome, hands that to the sink, and sets the time of the next attempt.
"""
