"""Kubernetes operators whose failures rise to the object you are looking at, and leave when they are fixed.

Names load on first use, so that reading a dump imports neither the runtime nor the HTTP client.
"""

from typing import TYPE_CHECKING

from upwell._lazy import lazy_exports

if TYPE_CHECKING:
    from upwell.diagnose.diagnosis import Diagnosis as Diagnosis
    from upwell.diagnose.sources.source import Unseen as Unseen
    from upwell.diagnose.wait.loop import Progress as Progress
    from upwell.diagnose.wait.loop import WaitResult as WaitResult
    from upwell.diagnose.wait.loop import wait as wait
    from upwell.diagnose.why import why as why
    from upwell.documents import DocumentError as DocumentError
    from upwell.documents import decode_text as decode_text
    from upwell.documents import load_documents as load_documents
    from upwell.errors import SetupError as SetupError
    from upwell.healthcheck import health as health
    from upwell.healthcheck.verdict import Health as Health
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
    from upwell.runtime.declare.operator import Operator as Operator
    from upwell.runtime.handler.api import Api as Api
    from upwell.runtime.handler.context import Context as Context
    from upwell.runtime.handler.host import Host as Host
    from upwell.runtime.process.election import LeaderElection as LeaderElection
    from upwell.runtime.process.serve import serve as serve
    from upwell.status.capture import cause_of as cause_of
    from upwell.status.cause import Cause as Cause
    from upwell.status.cause import ObjectRef as ObjectRef
    from upwell.status.conditions import Condition as Condition
    from upwell.status.outcome import Outcome as Outcome
    from upwell.status.raised import Failure as Failure
    from upwell.status.raised import Stalled as Stalled
    from upwell.status.raised import Waiting as Waiting
    from upwell.status.redaction import Redactor as Redactor
    from upwell.status.text import clip as clip
else:
    __all__, __getattr__ = lazy_exports(
        __name__,
        {
            "diagnose.diagnosis": ["Diagnosis"],
            "diagnose.sources.source": ["Unseen"],
            "diagnose.wait.loop": ["Progress", "WaitResult", "wait"],
            "diagnose.why": ["why"],
            "errors": ["SetupError"],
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
            "runtime.handler.api": ["Api"],
            "runtime.handler.context": ["Context"],
            "runtime.process.election": ["LeaderElection"],
            "runtime.handler.host": ["Host"],
            "runtime.declare.operator": ["Operator"],
            "runtime.process.serve": ["serve"],
            "status.capture": ["cause_of"],
            "status.cause": ["Cause", "ObjectRef"],
            "status.conditions": ["Condition"],
            "documents": ["DocumentError", "decode_text", "load_documents"],
            "status.raised": ["Failure", "Stalled", "Waiting"],
            "healthcheck": ["health"],
            "status.outcome": ["Outcome"],
            "status.redaction": ["Redactor"],
            "status.text": ["clip"],
            "healthcheck.verdict": ["Health"],
        },
    )
