"""The faults. Each builds its objects with `pick(healthy, broken)`, so that its twin differs in that alone.

`faulty` matches the start of the `Kind/name` that an answer must blame, and `evidence` is a pattern that the words of
that root cause must hold. Both are model-labelled, from the fault that was put in.
"""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.faults import manifests as m


class Fault(NamedTuple):
    name: str
    faulty: str
    evidence: str
    build: Callable
    on_node: str = ""
    """What `capture` does to the node: before the objects are made or, for `drain` and `freeze`, after."""


POD, REPLICA_SET, CLAIM, SERVICE = "Pod/app", "ReplicaSet/app", "PersistentVolumeClaim/data", "Service/app"
NO_PROVISIONER = m.obj("storage.k8s.io/v1/StorageClass", "NAMESPACE", provisioner="disk.csi.upwell.test")
ON_CLAIM = m.mounting(persistentVolumeClaim={"claimName": "data"})
MAX_MEMORY = m.obj("v1/LimitRange", "team", spec={"limits": [{"type": "Container", "max": {"memory": "64Mi"}}]})
BUDGET = m.obj("policy/v1/PodDisruptionBudget", "app", spec={"minAvailable": 1, "selector": {"matchLabels": m.LABELS}})
BAD_SQL = "ALTER TABLE orders ADD total int"

ADMISSION = [
    Fault(
        "quota-pods",
        REPLICA_SET,
        "exceeded quota: team.*pods",
        lambda pick: [m.quota(pods=pick("2", "1")), m.app(replicas=2)],
    ),
    Fault(
        "quota-needs-limits",
        REPLICA_SET,
        "must specify limits.memory",
        lambda pick: [m.quota(limits_memory="1Gi"), m.app(pick(m.asking(memory="16Mi"), m.shell()))],
    ),
    Fault(
        "quota-job",
        "Job/app",
        "exceeded quota: team.*limits.cpu",
        lambda pick: [m.quota(limits_cpu="20m"), m.job(m.asking(cpu=pick("10m", "50m")) | {"command": ["true"]})],
    ),
    Fault(
        "limit-range",
        REPLICA_SET,
        "maximum memory usage per Container is 64Mi",
        lambda pick: [MAX_MEMORY, m.app(m.asking(memory=pick("16Mi", "128Mi")))],
    ),
    Fault(
        "pod-security",
        "DaemonSet/app",
        "violates PodSecurity",
        lambda pick: [m.pod_security(pick("baseline", "restricted")), m.app(kind="DaemonSet")],
    ),
    Fault(
        "service-account",
        f"{REPLICA_SET}|ServiceAccount/runner",
        '"runner"',
        lambda pick: [m.app(serviceAccountName=pick("default", "runner"))],
    ),
    Fault(
        "priority-class",
        "StatefulSet/app|PriorityClass/urgent",
        "PriorityClass.*urgent",
        lambda pick: [m.app(kind="StatefulSet", priorityClassName=pick(None, "urgent"))],
    ),
    Fault(
        "runtime-class",
        f"{REPLICA_SET}|RuntimeClass/sandbox",
        'RuntimeClass "sandbox"',
        lambda pick: [m.app(runtimeClassName=pick(None, "sandbox"))],
    ),
    Fault(
        "admission-policy",
        REPLICA_SET,
        "needs the label team",
        lambda pick: [*m.policy(f"'{pick('app', 'team')}' in object.metadata.labels"), m.app()],
    ),
    Fault(
        "webhook-down",
        "Pod/guard",
        "flag provided but not defined",
        lambda pick: [
            m.webhook(pick("Ignore", "Fail")),
            m.service("guard", "guard"),
            m.app(m.run("/app/shop", pick("-poll=1s", "-tls")), name="guard"),
            m.app(),
        ],
    ),
]
SCHEDULING = [
    Fault("too-much-cpu", POD, "Insufficient cpu", lambda pick: [m.app(m.asking(cpu=pick("10m", "900")))]),
    Fault("too-much-memory", POD, "Insufficient memory", lambda pick: [m.app(m.asking(memory=pick("16Mi", "9Ti")))]),
    Fault(
        "no-gpu",
        POD,
        "Insufficient upwell.test/gpu",
        lambda pick: [m.app(m.asking(**{"upwell.test/gpu": pick("0", "1")}))],
    ),
    Fault(
        "node-selector",
        POD,
        "affinity/selector",
        lambda pick: [m.app(nodeSelector={"kubernetes.io/os": pick("linux", "windows")})],
    ),
    Fault(
        "anti-affinity",
        POD,
        "anti-affinity",
        lambda pick: [m.app(replicas=pick(1, 2), affinity=m.near("podAntiAffinity", "app"))],
    ),
    Fault(
        "pod-affinity", POD, "pod affinity", lambda pick: [m.app(affinity=m.near("podAffinity", pick("app", "cache")))]
    ),
    Fault(
        "host-port",
        POD,
        "free ports",
        lambda pick: [
            m.app(m.shell(ports=[{"containerPort": 8080, "hostPort": pick(18080, 18081)}]), replicas=pick(1, 2))
        ],
    ),
    Fault(
        "spread",
        POD,
        "topology spread",
        lambda pick: [
            m.app(
                topologySpreadConstraints=[
                    {
                        "maxSkew": 1,
                        "topologyKey": pick("kubernetes.io/hostname", "rack"),
                        "whenUnsatisfiable": "DoNotSchedule",
                    }
                ]
            )
        ],
    ),
    Fault("no-scheduler", POD, "batch-scheduler", lambda pick: [m.app(schedulerName=pick(None, "batch-scheduler"))]),
    Fault(
        "scheduling-gate",
        POD,
        "gate",
        lambda pick: [m.app(schedulingGates=pick([], [{"name": "upwell.test/approval"}]))],
    ),
    Fault("no-claim", f"{POD}|{CLAIM}", '"data"', lambda pick: [m.claim(name=pick("data", "date")), ON_CLAIM]),
    Fault(
        "no-storage-class",
        f"{CLAIM}|StorageClass/fast",
        '"fast"',
        lambda pick: [m.claim(pick("local-path", "fast")), ON_CLAIM],
    ),
    Fault(
        "no-provisioner",
        CLAIM,
        "disk.csi.upwell.test",
        lambda pick: [NO_PROVISIONER, m.claim(pick("local-path", "NAMESPACE")), ON_CLAIM],
    ),
]
START_UP = [
    Fault(
        "no-such-tag",
        POD,
        "shell:v2.*not found",
        lambda pick: [m.app(m.shell(image=pick(m.SHELL, "upwell.test/shell:v2")))],
    ),
    Fault("image-name", POD, "lowercase", lambda pick: [m.app(m.shell(image=pick(m.SHELL, "upwell.test/Shell")))]),
    Fault(
        "never-pull",
        POD,
        "not present",
        lambda pick: [m.app(m.shell(image=pick(m.SHELL, "upwell.test/other"), imagePullPolicy="Never"))],
    ),
    Fault(
        "no-config-map",
        f"{POD}|ConfigMap/setings",
        '"setings"',
        lambda pick: [m.SETTINGS, m.from_env("configMapKeyRef", pick("settings", "setings"), "url")],
    ),
    Fault(
        "no-secret-key",
        POD,
        "key passwd",
        lambda pick: [m.LOGIN, m.from_env("secretKeyRef", "login", pick("password", "passwd"))],
    ),
    Fault(
        "no-secret-volume",
        f"{POD}|Secret/tls",
        '"tls"',
        lambda pick: [m.LOGIN, m.mounting(secret={"secretName": pick("login", "tls")})],
    ),
    Fault(
        "no-volume-key",
        POD,
        "key: uri",
        lambda pick: [
            m.SETTINGS,
            m.mounting(configMap={"name": "settings", "items": [{"key": pick("url", "uri"), "path": "a"}]}),
        ],
    ),
    Fault(
        "no-host-path",
        POD,
        "/no/such is not a directory",
        lambda pick: [m.mounting(hostPath={"path": pick("/tmp", "/no/such"), "type": "Directory"})],
    ),
    Fault(
        "no-command", POD, "/app/server.*no such file", lambda pick: [m.app(m.run(pick("/app/shop", "/app/server")))]
    ),
    Fault(
        "not-executable", POD, "permission denied", lambda pick: [m.app(m.run(pick("/app/shop", "/app/Shop.class")))]
    ),
    Fault(
        "non-root",
        POD,
        "runAsNonRoot",
        lambda pick: [m.app(securityContext={"runAsNonRoot": True, "runAsUser": pick(1000, None)})],
    ),
    Fault(
        "seccomp-profile",
        POD,
        "strict.json",
        lambda pick: [
            m.app(
                m.shell(
                    securityContext={
                        "seccompProfile": pick(
                            {"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "strict.json"}
                        )
                    }
                )
            )
        ],
    ),
    Fault(
        "post-start",
        POD,
        "PostStart",
        lambda pick: [m.app(m.shell(lifecycle={"postStart": {"exec": {"command": ["ls", pick("/bin", "/warm")]}}}))],
    ),
    Fault(
        "init-fails",
        POD,
        "can't stat '/seed'",
        lambda pick: [m.app(initContainers=[m.shell(f"cp {pick('/etc/passwd', '/seed')} /tmp", "seed")])],
    ),
    Fault(
        "init-hangs",
        POD,
        "can't find db",
        lambda pick: [
            m.app(
                initContainers=[
                    m.shell(
                        f"until nslookup {pick('kubernetes', 'db')}.default.svc.cluster.local; do sleep 2; done", "wait"
                    )
                ]
            )
        ],
    ),
    Fault(
        "sidecar",
        POD,
        "httpd: .*http",
        lambda pick: [
            m.app(initContainers=[m.shell(f"exec httpd -f -p {pick('9090', 'http')}", "proxy", restartPolicy="Always")])
        ],
    ),
    Fault(
        "startup-probe",
        POD,
        "(?i)startup probe",
        lambda pick: [m.app(m.shell(f"sleep 20; {m.SERVE}", startupProbe=m.probe(failureThreshold=pick(30, 2))))],
    ),
]
RUN_TIME = [
    Fault("python-variable", POD, "KeyError: 'CURRENCY'", lambda pick: [m.app(m.python(CURRENCY=pick("EUR", None)))]),
    Fault("python-module", POD, "No module named 'redis'", lambda pick: [m.app(m.python(PLUGIN=pick("csv", "redis")))]),
    Fault(
        "python-json",
        POD,
        "JSONDecodeError: Expecting property name",
        lambda pick: [m.app(m.python(FEATURES=pick("{}", "{a: 1}")))],
    ),
    Fault("python-host", POD, "gaierror", lambda pick: [m.app(m.python(CACHE_HOST=pick(None, "cache")))]),
    Fault(
        "python-read-only",
        POD,
        "Read-only file system",
        lambda pick: [m.app(m.python() | {"securityContext": {"readOnlyRootFilesystem": pick(False, True)}})],
    ),
    Fault(
        "python-port",
        POD,
        "Address already in use",
        lambda pick: [m.app(m.shell(name="files"), m.python(PORT=pick("8081", "8080")))],
    ),
    Fault(
        "java-setting",
        POD,
        'NumberFormatException: For input string: "ten"',
        lambda pick: [m.app(m.java(POOL_SIZE=pick("10", "ten")))],
    ),
    Fault(
        "java-file",
        POD,
        "NoSuchFileException: /keys/shop.jks",
        lambda pick: [m.app(m.java(KEYSTORE=pick(None, "/keys/shop.jks")))],
    ),
    Fault(
        "java-heap", POD, "OutOfMemoryError: Java heap space", lambda pick: [m.app(m.java(CACHE_MB=pick("4", "64")))]
    ),
    Fault(
        "java-option",
        POD,
        "UseConcMarkSweepGC",
        lambda pick: [m.app(m.java(pick("-Xss1m", "-XX:+UseConcMarkSweepGC")))],
    ),
    Fault("java-class", POD, "main class Store", lambda pick: [m.app(m.java(main=pick("Shop", "Store")))]),
    Fault(
        "go-panic",
        POD,
        "nil pointer dereference",
        lambda pick: [m.app(m.run("/app/shop", pick("-region=eu", "-region=us"), GOTRACEBACK="all"))],
    ),
    Fault(
        "go-flag", POD, "not defined: -zone", lambda pick: [m.app(m.run("/app/shop", pick("-region=eu", "-zone=eu")))]
    ),
    Fault(
        "go-json-log",
        POD,
        "missing unit in duration",
        lambda pick: [m.app(m.run("/app/shop", pick("-poll=5s", "-poll=5")))],
    ),
    Fault(
        "etcd-data",
        POD,
        "data directory|data dir",
        lambda pick: [m.app(m.run("etcd", f"--data-dir={pick('/tmp', '/proc')}/etcd"), kind="StatefulSet")],
    ),
    Fault(
        "postgres-root",
        POD,
        "cannot be run as root",
        lambda pick: [m.app(m.postgres(user=pick(999, 0)), kind="StatefulSet")],
    ),
    Fault(
        "postgres-setting",
        POD,
        'invalid value for parameter "max_connections"',
        lambda pick: [
            m.app(m.postgres(before=f"echo max_connections={pick('20', 'many')} >> $PGDATA/postgresql.conf"))
        ],
    ),
    Fault(
        "postgres-mode",
        POD,
        "has invalid permissions",
        lambda pick: [m.app(m.postgres(before=f"chmod {pick('700', '777')} $PGDATA"))],
    ),
    Fault(
        "postgres-login",
        POD,
        "password authentication failed",
        lambda pick: [m.app(m.postgres(), m.psql("SELECT 1", pick("example-only", "another-one")))],
    ),
    Fault(
        "postgres-migration",
        POD,
        'relation "orders" does not exist',
        lambda pick: [m.app(m.postgres(), m.psql(pick("SELECT 1", BAD_SQL)))],
    ),
    Fault(
        "liveness",
        POD,
        "(?i)liveness",
        lambda pick: [m.app(m.shell(livenessProbe=m.probe(port=pick(8080, 8081), initialDelaySeconds=5)))],
    ),
    Fault("readiness", POD, "404", lambda pick: [m.app(m.shell(readinessProbe=m.probe(pick("/", "/healthz"))))]),
    Fault("exits-at-once", POD, "exit code 0", lambda pick: [m.app(m.shell(pick(m.SERVE, "httpd -p 8080")))]),
    Fault("crashes-late", POD, "exit code 3", lambda pick: [m.app(m.shell(pick(m.SERVE, "sleep 15; exit 3")))]),
    Fault(
        "full-volume",
        POD,
        "(?i)emptydir",
        lambda pick: [
            m.mounting(f"head -c 4000000 /dev/zero > /data/a; {m.SERVE}", emptyDir={"sizeLimit": pick("50Mi", "1Mi")})
        ],
    ),
    Fault(
        "job-fails",
        POD,
        "can't open '/in.csv'",
        lambda pick: [m.job(m.shell(f"cat {pick('/etc/passwd', '/in.csv')}"), backoffLimit=1)],
    ),
    Fault(
        "job-deadline",
        "Job/app",
        "deadline",
        lambda pick: [m.job(m.shell(f"sleep {pick(1, 999)}"), activeDeadlineSeconds=45)],
    ),
]
SERVICES = [
    Fault("selector", SERVICE, "app=ap\\b", lambda pick: [m.service(selects=pick("app", "ap")), m.web()]),
    Fault("named-port", SERVICE, "https", lambda pick: [m.service(targetPort=pick("http", "https")), m.web()]),
    Fault("numbered-port", SERVICE, "9090", lambda pick: [m.service(targetPort=pick(8080, 9090)), m.web()]),
    Fault("protocol", SERVICE, "UDP", lambda pick: [m.service(protocol=pick("TCP", "UDP")), m.web()]),
    Fault(
        "scaled-to-zero",
        f"{SERVICE}|Deployment/app",
        "scaled to (0|zero)",
        lambda pick: [m.service(), m.web(replicas=pick(1, 0))],
    ),
    Fault(
        "no-load-balancer",
        SERVICE,
        "(?i)load.?balancer",
        lambda pick: [m.service(type=pick("NodePort", "LoadBalancer")), m.web()],
    ),
    Fault(
        "ingress-service",
        "Ingress/front|Service/store",
        "store",
        lambda pick: [m.ingress(pick("app", "store"), 80), m.service(), m.web()],
    ),
    Fault(
        "ingress-port",
        f"Ingress/front|{SERVICE}",
        "8443",
        lambda pick: [m.ingress("app", pick(80, 8443)), m.service(), m.web()],
    ),
]
NODES = [
    Fault("cordoned", f"{POD}|Node/", "unschedulable|cordon", lambda pick: [m.app()], "cordon"),
    Fault("tainted", f"{POD}|Node/", "taint", lambda pick: [m.app()], "taint"),
    Fault(
        "drain-blocked",
        "PodDisruptionBudget/app",
        "disruption",
        lambda pick: [BUDGET, m.app(replicas=pick(2, 1))],
        "drain",
    ),
    Fault(
        "kubelet-down", "Node/", "stopped posting", lambda pick: [m.service(), m.app(), m.app(name="other")], "freeze"
    ),
]

STAGES = {
    "admission": ADMISSION,
    "scheduling": SCHEDULING,
    "start-up": START_UP,
    "run time": RUN_TIME,
    "Services": SERVICES,
    "nodes": NODES,
}
FAULTS = [fault for faults in STAGES.values() for fault in faults]
