"""A kopf operator as people write one, with the `kubernetes` client. test_kopf_takeover.py runs it, and replaces it."""

import kopf
from kubernetes import client, config


def deployment(name, spec):
    env = [{"name": key, "value": value} for key, value in spec["env"].items()]
    container = {"name": "web", "image": "web:1", "env": env, "readinessProbe": {spec["probe"]: {"port": 80}}}
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    body = {"selector": {"matchLabels": {"app": name}}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": body}


@kopf.on.create("sites.kopf.test.upwell.dev")
def create(name, namespace, spec, **_):
    config.load_kube_config()
    body = deployment(name, spec)
    kopf.adopt(body)
    client.AppsV1Api().create_namespaced_deployment(namespace, body)
    secret = client.V1Secret(metadata=client.V1ObjectMeta(name=name), string_data=dict(spec["env"]))
    client.CoreV1Api().create_namespaced_secret(namespace, secret)
    return {"deployment": name}


@kopf.on.delete("sites.kopf.test.upwell.dev")
def delete(name, namespace, **_):
    client.CoreV1Api().delete_namespaced_secret(name, namespace)
