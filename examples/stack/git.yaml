# A Stack that follows a branch, repairs drift every ten minutes, and runs in a pod. Put in your own URLs and image.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pulumi
---
# The agent asks the API server who its caller is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pulumi-auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: pulumi, namespace: default}
---
apiVersion: stack.upwell.dev/v1alpha1
kind: Stack
metadata:
  name: shop
spec:
  stack: acme/shop/prod
  backend: https://pulumi.example.com
  projectRepo: https://git.example.com/acme/infrastructure.git
  branch: main
  repoDir: shop
  gitAuth:
    accessToken: {type: Secret, secret: {name: shop, key: git-token}}
  envRefs:
    PULUMI_ACCESS_TOKEN: {type: Secret, secret: {name: shop, key: pulumi-token}}
  prerequisites:
    - name: network
      requirement: {succeededWithinDuration: 24h}
  refresh: true
  continueResyncOnCommitMatch: true
  resyncFrequencySeconds: 600
  serviceAccountName: pulumi
  workspaceTemplate:
    spec:
      image: registry.example.com/pulumi/pulumi:3
      resources:
        requests: {memory: 512Mi}
