"""What a handler's calls do.

`Context` is the public face. Behind it, `reads` serves the cache, `children` applies and prunes, `judge` keeps the
health of what was applied or required, and `api` makes plain requests. `Host` is the same for a service.
"""
