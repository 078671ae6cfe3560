"""`upwell lint`: checking that a controller's status keeps the conventions that tools rely on.

`rules` lists what can be wrong, `checker` finds it in the successive versions of an object, and `live` watches a
cluster for those versions.
"""
