"""The flags that commands share with each other and with kubectl."""

import click

kubeconfig_option = click.option(
    "--kubeconfig",
    metavar="FILE",
    help="The kubeconfig to use, in place of $KUBECONFIG, ~/.kube/config or the pod's service account.",
)
context_option = click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
namespace_option = click.option("-n", "--namespace", metavar="NAME", help="The namespace to work in.")
verbose_option = click.option("-v", "--verbose", is_flag=True, help="Log debug messages too.")
