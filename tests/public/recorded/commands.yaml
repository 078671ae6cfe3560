kubectl-why: {}
kubectl_complete-why: {}
upwell: {}
upwell --version: {}
upwell cluster: {}
upwell cluster create: {}
upwell cluster create --context: {takes: text}
upwell cluster create --filename: {takes: text, required: true}
upwell cluster create --grace: {takes: text, default: 30s}
upwell cluster create --kubeconfig: {takes: text}
upwell cluster create --namespace: {takes: text}
upwell cluster create --no-wait: {}
upwell cluster create --timeout: {takes: text, default: 60m}
upwell cluster create --write-kubeconfig: {takes: Path}
upwell cluster create -f: {means: --filename}
upwell cluster create -n: {means: --namespace}
upwell cluster delete: {}
upwell cluster delete --context: {takes: text}
upwell cluster delete --grace: {takes: text, default: 30s}
upwell cluster delete --kubeconfig: {takes: text}
upwell cluster delete --namespace: {takes: text}
upwell cluster delete --no-wait: {}
upwell cluster delete --timeout: {takes: text, default: 60m}
upwell cluster delete -n: {means: --namespace}
upwell cluster delete ARGUMENT-1: {takes: text, required: true}
upwell cluster upgrade: {}
upwell cluster upgrade --context: {takes: text}
upwell cluster upgrade --filename: {takes: text}
upwell cluster upgrade --grace: {takes: text, default: 30s}
upwell cluster upgrade --kubeconfig: {takes: text}
upwell cluster upgrade --kubernetes-version: {takes: text}
upwell cluster upgrade --namespace: {takes: text}
upwell cluster upgrade --no-wait: {}
upwell cluster upgrade --timeout: {takes: text, default: 60m}
upwell cluster upgrade -f: {means: --filename}
upwell cluster upgrade -n: {means: --namespace}
upwell cluster upgrade ARGUMENT-1: {takes: text}
upwell demo: {}
upwell demo --load-image: {takes: text, repeats: true}
upwell demo --real-node: {}
upwell demo --verbose: {}
upwell demo -v: {means: --verbose}
upwell demo ARGUMENT-1: {takes: choice, choices: [shop, cluster, everything, extension, release, stack], default: shop}
upwell dev: {}
upwell dev --kubernetes-version: {takes: text}
upwell dev --load-image: {takes: text, repeats: true}
upwell dev --real-node: {}
upwell dev --verbose: {}
upwell dev -v: {means: --verbose}
upwell dev ARGUMENT-1: {takes: text, repeats: true}
upwell import: {}
upwell import --context: {takes: text}
upwell import --external: {}
upwell import --kind: {takes: text}
upwell import --kubeconfig: {takes: text}
upwell import ARGUMENT-1: {takes: text, required: true}
upwell lint: {}
upwell lint --all-namespaces: {}
upwell lint --allow: {takes: text, repeats: true}
upwell lint --context: {takes: text}
upwell lint --duration: {takes: text, default: 30s}
upwell lint --grace: {takes: text, default: 10s}
upwell lint --kubeconfig: {takes: text}
upwell lint --namespace: {takes: text}
upwell lint --output: {takes: choice, choices: [text, json], default: text}
upwell lint --selector: {takes: text}
upwell lint -A: {means: --all-namespaces}
upwell lint -l: {means: --selector}
upwell lint -n: {means: --namespace}
upwell lint -o: {means: --output}
upwell lint ARGUMENT-1: {takes: text, required: true}
upwell manifests: {}
upwell manifests --argocd: {}
upwell manifests --cert-manager: {}
upwell manifests --image: {takes: text}
upwell manifests --namespace: {takes: text}
upwell manifests --only: {takes: choice, choices: [crds, rbac, deployment, webhooks], repeats: true}
upwell manifests --replicas: {takes: integer range, min: 0, max: 1000, default: 2}
upwell manifests --selector: {takes: text}
upwell manifests --watch-namespace: {takes: text, repeats: true}
upwell manifests -l: {means: --selector}
upwell manifests -n: {means: --namespace}
upwell manifests ARGUMENT-1: {takes: text, required: true, repeats: true}
upwell mcp: {}
upwell mcp --context: {takes: text}
upwell mcp --kubeconfig: {takes: text}
upwell mcp --logs: {default: true}
upwell mcp --no-logs: {negates: --logs}
upwell mcp --rules: {takes: path}
upwell run: {}
upwell run --context: {takes: text}
upwell run --install-crds: {}
upwell run --kubeconfig: {takes: text}
upwell run --leader-elect: {}
upwell run --leader-elect-namespace: {takes: text}
upwell run --listen: {takes: text}
upwell run --log-format: {takes: choice, choices: [text, json], default: text}
upwell run --namespace: {takes: text, repeats: true}
upwell run --selector: {takes: text}
upwell run --verbose: {}
upwell run --webhook-host: {takes: text, envvar: UPWELL_WEBHOOK_HOST}
upwell run --webhook-listen: {takes: text, envvar: UPWELL_WEBHOOK_LISTEN}
upwell run --webhook-secret: {takes: text}
upwell run --webhook-service: {takes: text}
upwell run -l: {means: --selector}
upwell run -n: {means: --namespace}
upwell run -v: {means: --verbose}
upwell run ARGUMENT-1: {takes: text, required: true, repeats: true}
upwell run cluster: {}
upwell run extension: {}
upwell run extension --content-root: {takes: path}
upwell run extension --max-content-mib: {takes: integer, default: 1024}
upwell run extension --plain-http: {takes: text, repeats: true}
upwell run extension --registry-auth-file: {takes: path}
upwell run extension --registry-ca-file: {takes: path}
upwell run extension --registry-mirror: {takes: text, repeats: true}
upwell run extension --system-namespace: {takes: text, default: upwell-system}
upwell run release: {}
upwell run release --max-content-mib: {takes: integer, default: 1024}
upwell run release --plain-http: {takes: text, repeats: true}
upwell run release --registry-auth-file: {takes: path}
upwell run release --registry-ca-file: {takes: path}
upwell run release --registry-mirror: {takes: text, repeats: true}
upwell run release --release-dir: {takes: path}
upwell run stack: {}
upwell run stack --agent-image: {takes: text}
upwell run stack --agent-kubeconfig: {takes: path}
upwell run stack --cancel-grace-seconds: {takes: float, default: 60}
upwell run stack --max-concurrent-updates: {takes: integer, default: 8}
upwell run stack --min-resync-seconds: {takes: integer, default: 60}
upwell run stack --workspace-image: {takes: text}
upwell run stack --workspace-runtime: {takes: choice, choices: [local, pod]}
upwell wait: {}
upwell wait --all: {}
upwell wait --all-namespaces: {}
upwell wait --context: {takes: text}
upwell wait --filename: {takes: path, repeats: true}
upwell wait --for: {takes: choice, choices: [ready, deleted, delete], default: ready}
upwell wait --grace: {takes: text, default: 60s}
upwell wait --kubeconfig: {takes: text}
upwell wait --logs: {default: true}
upwell wait --namespace: {takes: text}
upwell wait --no-logs: {negates: --logs}
upwell wait --output: {takes: choice, choices: [text, json, markdown], default: text}
upwell wait --rules: {takes: path}
upwell wait --selector: {takes: text}
upwell wait --settle: {takes: text, default: 5s}
upwell wait --strict: {}
upwell wait --timeout: {takes: text, default: 5m}
upwell wait -A: {means: --all-namespaces}
upwell wait -f: {means: --filename}
upwell wait -l: {means: --selector}
upwell wait -n: {means: --namespace}
upwell wait -o: {means: --output}
upwell wait ARGUMENT-1: {takes: text, repeats: true}
upwell why: {}
upwell why --all: {}
upwell why --all-namespaces: {}
upwell why --context: {takes: text}
upwell why --filename: {takes: path, repeats: true}
upwell why --kubeconfig: {takes: text}
upwell why --logs: {default: true}
upwell why --namespace: {takes: text}
upwell why --no-logs: {negates: --logs}
upwell why --output: {takes: choice, choices: [text, json, markdown], default: text}
upwell why --rules: {takes: path}
upwell why --selector: {takes: text}
upwell why --strict: {}
upwell why --watch: {}
upwell why -A: {means: --all-namespaces}
upwell why -f: {means: --filename}
upwell why -l: {means: --selector}
upwell why -n: {means: --namespace}
upwell why -o: {means: --output}
upwell why -w: {means: --watch}
upwell why ARGUMENT-1: {takes: text, repeats: true}
