"""The objects that the faults are made of. The text NAMESPACE in one stands for its case's namespace."""

from benchmarks.faults.image import IMAGE

SHELL = "upwell.test/shell:latest"
SERVE = "mkdir -p /tmp/www; echo ok > /tmp/www/index.html; trap 'exit 0' TERM; httpd -f -p 8080 -h /tmp/www & wait"
LABELS = {"app": "app"}
HERE = {"matchLabels": {"kubernetes.io/metadata.name": "NAMESPACE"}}
ADMISSION = "admissionregistration.k8s.io/v1"


def obj(kind, name, **parts):
    api_version, _, kind = kind.rpartition("/")
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **parts}


def shell(script=SERVE, name="app", **fields):
    return {"name": name, "image": SHELL, "command": ["sh", "-c", script], **fields}


def run(*command, name="app", fields=None, **env):
    """Return a container of the image with real programs. A variable that is None is left out."""
    variables = [{"name": key, "value": value} for key, value in env.items() if value is not None]
    return {"name": name, "image": IMAGE, "command": [*command], "env": variables, **(fields or {})}


def python(**env):
    return run("python3", "/app/shop.py", **{"CURRENCY": "EUR"} | env)


def java(*options, main="Shop", **env):
    return run("java", "-Xmx32m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", *options, "-cp", "/app", main, **env)


def postgres(*, before=":", options="", user=999):
    initdb = "echo example-only > /tmp/pw; initdb --no-sync -A scram-sha-256 --pwfile=/tmp/pw"
    script = f"set -e; {initdb}; {before}; exec postgres -k /tmp {options}"
    return run("sh", "-c", script, name="db", fields={"securityContext": {"runAsUser": user}}, PGDATA="/tmp/data")


def psql(statement, password="example-only"):
    """Return a client of a database in its own pod. It stays once its statement has run."""
    script = f'until pg_isready -q; do sleep 1; done; psql -c "{statement}" && exec sleep 9999'
    return run("sh", "-c", script, PGHOST="127.0.0.1", PGUSER="postgres", PGPASSWORD=password)


def template(*containers, labels=LABELS, **spec):
    spec = {"containers": [*containers] or [shell()], "terminationGracePeriodSeconds": 1, **spec}
    return {"metadata": {"labels": labels}, "spec": spec}


def app(*containers, name="app", kind="Deployment", replicas=1, **spec):
    labels = {"app": name}
    parts = {"selector": {"matchLabels": labels}, "template": template(*containers, labels=labels, **spec)}
    return obj(f"apps/v1/{kind}", name, spec=parts | ({} if kind == "DaemonSet" else {"replicas": replicas}))


def job(container, **limits):
    return obj("batch/v1/Job", "app", spec={"template": template(container, restartPolicy="Never"), **limits})


def service(name="app", selects="app", type="ClusterIP", **port):
    ports = [{"port": 80, "targetPort": 8080, **port}]
    return obj("v1/Service", name, spec={"type": type, "selector": {"app": selects}, "ports": ports})


def web(**options):
    """Return a Deployment that declares its port."""
    return app(shell(ports=[{"name": "http", "containerPort": 8080}]), **options)


def ingress(backend, port):
    """No ingress controller runs, so the address that one would write is given here."""
    spec = {"defaultBackend": {"service": {"name": backend, "port": {"number": port}}}}
    status = {"loadBalancer": {"ingress": [{"hostname": "shop.upwell.test"}]}}
    return obj("networking.k8s.io/v1/Ingress", "front", spec=spec, status=status)


def mounting(script=SERVE, **volume):
    mounts = [{"name": "data", "mountPath": "/data"}]
    return app(shell(script, volumeMounts=mounts), volumes=[{"name": "data", **volume}])


def claim(storage_class="local-path", name="data"):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return obj("v1/PersistentVolumeClaim", name, spec=spec | {"storageClassName": storage_class})


def asking(**resources):
    return shell(resources={"limits": resources})


def probe(path="/", port=8080, **fields):
    return {"httpGet": {"path": path, "port": port}, "periodSeconds": 3, "timeoutSeconds": 3, **fields}


def from_env(source, name, key):
    return app(shell(env=[{"name": "VALUE", "valueFrom": {source: {"name": name, "key": key}}}]))


def near(kind, selects):
    term = {"labelSelector": {"matchLabels": {"app": selects}}, "topologyKey": "kubernetes.io/hostname"}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def quota(**hard):
    return obj("v1/ResourceQuota", "team", spec={"hard": {key.replace("_", "."): value for key, value in hard.items()}})


def on_pods():
    return [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]


def policy(expression):
    validations = [{"expression": expression, "message": "every pod needs the label team"}]
    spec = {"matchConstraints": {"resourceRules": on_pods()}, "validations": validations}
    binding = {"policyName": "NAMESPACE", "validationActions": ["Deny"], "matchResources": {"namespaceSelector": HERE}}
    return [
        obj(f"{ADMISSION}/ValidatingAdmissionPolicy", "NAMESPACE", spec=spec),
        obj(f"{ADMISSION}/ValidatingAdmissionPolicyBinding", "NAMESPACE", spec=binding),
    ]


def webhook(failure_policy):
    """Return a webhook for the app's pods, served by the Service `guard` of the same namespace."""
    hook = {
        "name": "guard.upwell.test",
        "clientConfig": {"service": {"namespace": "NAMESPACE", "name": "guard", "port": 80}},
        "namespaceSelector": HERE,
        "objectSelector": {"matchLabels": LABELS},
        "rules": on_pods(),
        "failurePolicy": failure_policy,
        "timeoutSeconds": 2,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    return obj(f"{ADMISSION}/ValidatingWebhookConfiguration", "NAMESPACE", webhooks=[hook])


def pod_security(level):
    labels = {"pod-security.kubernetes.io/enforce": level}
    return obj("v1/Namespace", "") | {"metadata": {"name": "NAMESPACE", "labels": labels}}


SETTINGS = obj("v1/ConfigMap", "settings", data={"url": "db"})
LOGIN = obj("v1/Secret", "login", stringData={"password": "example-only"})
