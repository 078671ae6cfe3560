"""Typed resources, and the CRDs generated from them.

An author subclasses `Resource` for a kind and `Model` for its parts. `schema` and `crd` turn those classes into a
CustomResourceDefinition, with the fields' docstrings as its descriptions, and `compatibility` finds the changes between
two CRDs that would break stored objects. Nothing here asks a cluster or reads a clock.
"""

from upwell.model.base import Model, to_wire
from upwell.model.kind import Column, KindInfo, Scale
from upwell.model.markers import Atomic, Dispensable, Immutable, KeyedBy, Rule
from upwell.model.metadata import Metadata, OwnerReference
from upwell.model.resource import Resource, kind_info
from upwell.model.status import Status

__all__ = [
    "Atomic",
    "Column",
    "Dispensable",
    "Immutable",
    "KeyedBy",
    "KindInfo",
    "Metadata",
    "Model",
    "OwnerReference",
    "Resource",
    "Rule",
    "Scale",
    "Status",
    "kind_info",
    "to_wire",
]
