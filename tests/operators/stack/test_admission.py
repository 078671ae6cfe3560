"""What the API server takes of the fields that the Pulumi Kubernetes Operator has."""

import pytest

from tests.operators.stack.rig import literal
from upwell import ApiError
from upwell.operators.stack import operator

SSH = {"sshAuth": {"sshPrivateKey": literal("key")}}
FLUX = {"sourceRef": {"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "Bucket", "name": "infra"}}
REFUSED = [
    ({"runProgram": True}, "runProgram.*is not supported"),
    ({"environment": ["prod"]}, "environment.*is not supported"),
    ({"retryOnUpdateConflict": False}, "always retried"),
    ({"gitAuthSecret": "git"}, "use gitAuth"),
    ({"secrets": {"a": "b"}}, "use secretsRef"),
    ({"accessTokenSecret": "token"}, "use envRefs"),
    ({"envs": ["a"]}, "use envRefs"),
    ({"envSecrets": ["a"]}, "use envRefs"),
    ({"gitAuth": SSH | {"githubApp": {"appID": literal("1")}}}, "githubApp.*is not supported"),
    ({"gitAuth": SSH | {"accessToken": literal("t")}}, "exactly one of accessToken"),
    ({"envRefs": {"A": {"type": "Env"}}}, "Unsupported value"),
    ({"expectNoRefreshChanges": True}, "needs refresh"),
    ({"fluxSource": FLUX}, "exactly one of programRef"),
    ({"programRef": None}, "exactly one of programRef"),
]


async def test_a_field_that_would_not_work_is_refused_with_what_to_use(cluster, rig):
    await cluster.install(*operator.kinds)
    for spec, words in REFUSED:
        with pytest.raises(ApiError, match=words):
            await rig.stack(**spec)
    stack = await rig.stack(
        programRef=None, backend=None, fluxSource=FLUX, runProgram=False, retryOnUpdateConflict=True
    )
    assert stack.spec.flux_source.source_ref.name == "infra"

    in_yaml = {"apiVersion": "stack.upwell.dev/v1alpha1", "kind": "Program", "metadata": {"name": "app"}}
    with pytest.raises(ApiError):
        await cluster.apply(in_yaml | {"program": {"resources": {}}})
