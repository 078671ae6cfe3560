"""Where a walk reads objects: a live cluster, or a dump of one."""
