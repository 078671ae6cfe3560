"""One operator process: `serve`, and the components that it starts and stops.

Every replica loads the caches and answers probes. Only the leader runs services and controllers.
"""
