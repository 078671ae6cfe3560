"""What the tests of `upwell manifests` share."""

import yaml
from click.testing import CliRunner

from upwell import Metadata, Operator
from upwell.cli.commands.manifests import command
from upwell.examples.shop import ComponentSpec, Shop, ShopSpec

SHOP = "upwell.examples.shop"


def printed(*args):
    result = CliRunner().invoke(command, [str(arg) for arg in args], standalone_mode=False, catch_exceptions=False)
    return result.stdout


def manifests(*args):
    return list(yaml.safe_load_all(printed(*args)))


def of_kind(documents, kind):
    return [document for document in documents if document["kind"] == kind]


def container_of(documents):
    [deployment] = of_kind(documents, "Deployment")
    return deployment["spec"]["template"]["spec"]["containers"][0]


def permissions(rules):
    """Return `rules` as a set of (group, resource, verb)."""
    return {
        (group, resource, verb)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def permissions_used(requests):
    names = ((each, "/".join(filter(None, (each.resource, each.subresource)))) for each in requests if each.resource)
    return {(each.group, name, each.verb) for each, name in names}


def declaring(kind, **declarations):
    """Return an operator that declares this, and does nothing."""
    operator = Operator("test")

    @operator.reconcile(kind, **declarations)
    async def reconcile(obj, ctx):
        pass

    return operator


def make_shop(**images):
    components = {name: ComponentSpec(image=image) for name, image in images.items()}
    return Shop(metadata=Metadata(name="shop"), spec=ShopSpec(components=components))
