"""How one object leads to another.

Each module holds the edges of one subject, such as owners or Services. An `Edge` says which findings it applies to,
puts what they lead to below them, and lists the rights that this takes. `walk.scope` has the tables that use them.
"""
