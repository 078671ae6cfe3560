"""Typed resources, and the CRDs generated from them. Pure: no I/O and no clock."""

from upwell.model.base import Model, to_wire
from upwell.model.kind import Column, KindInfo
from upwell.model.markers import Atomic, Immutable, KeyedBy, Rule
from upwell.model.metadata import Metadata, OwnerReference
from upwell.model.resource import Resource, kind_info
from upwell.model.status import Status

__all__ = [
    "Atomic",
    "Column",
    "Immutable",
    "KeyedBy",
    "KindInfo",
    "Metadata",
    "Model",
    "OwnerReference",
    "Resource",
    "Rule",
    "Status",
    "kind_info",
    "to_wire",
]
