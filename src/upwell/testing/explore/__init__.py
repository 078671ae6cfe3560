"""A seeded search for breaches of the ten guarantees.

`search` has Hypothesis draw scripts and shrink one that fails. A `trial` plays one script in a fresh namespace: each
step is one of the `actions`, perhaps during one of the `faults`. The evidence does not come from the runtime: `record`
watches the API server, `traffic` reads the operator's requests, and `attempts` notes what its handlers ask of
`Context`. `invariants` says what must never happen, and `convergence` what must come true after each step.
"""
