"""Small workloads for the real node, all of the image that it starts with."""

IMAGE = "upwell.test/shell"
SERVE = "mkdir -p /tmp/www; echo ok > /tmp/www/index.html; trap 'exit 0' TERM; httpd -f -p 8080 -h /tmp/www & wait"


def container(script=SERVE, name="app", **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def pod(name, *containers, **spec):
    spec = {"containers": list(containers), "terminationGracePeriodSeconds": 1, **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}


def _template(name, containers, spec):
    return {"metadata": {"labels": {"app": name}}, "spec": pod(name, *containers, **spec)["spec"]}


def deployment(name, *containers, **spec):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": _template(name, containers, spec)}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def job(name, limits, *containers, **spec):
    template = _template(name, containers, {"restartPolicy": "Never", **spec})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {**limits, "template": template},
    }


def service(name, port=80, target=8080):
    spec = {"selector": {"app": name}, "ports": [{"port": port, "targetPort": target}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def probe(path="/", port=8080, **fields):
    return {"httpGet": {"path": path, "port": port}, "periodSeconds": 5, **fields}
