"""Kubernetes operators whose failures rise to the object you are looking at, and leave when they are fixed.

Names load on first use, so that reading a dump imports neither the runtime nor the HTTP client.
"""

from typing import TYPE_CHECKING

from upwell._lazy import lazy_exports

if TYPE_CHECKING:
    from upwell.diagnose.diagnosis import Diagnosis as Diagnosis
    from upwell.diagnose.source import Unseen as Unseen
    from upwell.diagnose.wait import Progress as Progress
    from upwell.diagnose.wait import WaitResult as WaitResult
    from upwell.diagnose.wait import wait as wait
    from upwell.diagnose.why import why as why
    from upwell.kube.client import Client as Client
    from upwell.kube.config import Config as Config
    from upwell.kube.errors import ApiError as ApiError
    from upwell.kube.errors import KindNotServed as KindNotServed
    from upwell.kube.kubeconfig import load_config as load_config
    from upwell.kube.resources import ApiResource as ApiResource
    from upwell.manifests.rbac import rbac_rules as rbac_rules
    from upwell.model import Atomic as Atomic
    from upwell.model import Column as Column
    from upwell.model import Immutable as Immutable
    from upwell.model import KeyedBy as KeyedBy
    from upwell.model import Metadata as Metadata
    from upwell.model import Model as Model
    from upwell.model import OwnerReference as OwnerReference
    from upwell.model import Resource as Resource
    from upwell.model import Rule as Rule
    from upwell.model import Status as Status
    from upwell.model import to_wire as to_wire
    from upwell.model.compatibility import UnsafeChange as UnsafeChange
    from upwell.model.compatibility import unsafe_changes as unsafe_changes
    from upwell.model.crd import crd_for as crd_for
    from upwell.runtime.api import Api as Api
    from upwell.runtime.context import Context as Context
    from upwell.runtime.election import LeaderElection as LeaderElection
    from upwell.runtime.host import Host as Host
    from upwell.runtime.operator import Operator as Operator
    from upwell.runtime.serve import serve as serve
    from upwell.status.capture import cause_of as cause_of
    from upwell.status.cause import Cause as Cause
    from upwell.status.cause import ObjectRef as ObjectRef
    from upwell.status.conditions import Condition as Condition
    from upwell.status.documents import DocumentError as DocumentError
    from upwell.status.documents import decode_text as decode_text
    from upwell.status.documents import load_documents as load_documents
    from upwell.status.errors import Failure as Failure
    from upwell.status.errors import SetupError as SetupError
    from upwell.status.errors import Stalled as Stalled
    from upwell.status.errors import Waiting as Waiting
    from upwell.status.health import health as health
    from upwell.status.outcome import Outcome as Outcome
    from upwell.status.redaction import Redactor as Redactor
    from upwell.status.text import clip as clip
    from upwell.status.verdict import Health as Health
else:
    __all__, __getattr__ = lazy_exports(
        __name__,
        {
            "diagnose.diagnosis": ["Diagnosis"],
            "diagnose.source": ["Unseen"],
            "diagnose.wait": ["Progress", "WaitResult", "wait"],
            "diagnose.why": ["why"],
            "kube.client": ["Client"],
            "kube.config": ["Config"],
            "kube.errors": ["ApiError", "KindNotServed"],
            "kube.kubeconfig": ["load_config"],
            "kube.resources": ["ApiResource"],
            "manifests.rbac": ["rbac_rules"],
            "model": [
                "Atomic",
                "Column",
                "Immutable",
                "KeyedBy",
                "Metadata",
                "Model",
                "OwnerReference",
                "Resource",
                "Rule",
                "Status",
                "to_wire",
            ],
            "model.compatibility": ["UnsafeChange", "unsafe_changes"],
            "model.crd": ["crd_for"],
            "runtime.api": ["Api"],
            "runtime.context": ["Context"],
            "runtime.election": ["LeaderElection"],
            "runtime.host": ["Host"],
            "runtime.operator": ["Operator"],
            "runtime.serve": ["serve"],
            "status.capture": ["cause_of"],
            "status.cause": ["Cause", "ObjectRef"],
            "status.conditions": ["Condition"],
            "status.documents": ["DocumentError", "decode_text", "load_documents"],
            "status.errors": ["Failure", "SetupError", "Stalled", "Waiting"],
            "status.health": ["health"],
            "status.outcome": ["Outcome"],
            "status.redaction": ["Redactor"],
            "status.text": ["clip"],
            "status.verdict": ["Health"],
        },
    )
