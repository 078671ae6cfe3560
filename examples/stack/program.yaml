# A program that is kept in the cluster, and a Stack that deploys it. First: mkdir -p /tmp/pulumi-state
apiVersion: v1
kind: Secret
metadata:
  name: hello
stringData:
  passphrase: change-me
  token: not-a-real-token
---
apiVersion: stack.upwell.dev/v1alpha1
kind: Program
metadata:
  name: hello
spec:
  files:
    __main__.py: |
      import pulumi

      config = pulumi.Config()
      pulumi.export("greeting", f"Hello, {config.require('name')}")
      pulumi.export("token", config.require_secret("token"))
---
apiVersion: stack.upwell.dev/v1alpha1
kind: Stack
metadata:
  name: hello
spec:
  stack: dev
  backend: file:///tmp/pulumi-state
  programRef:
    name: hello
  config:
    name: world
  secretsRef:
    token: {type: Secret, secret: {name: hello, key: token}}
  envRefs:
    PULUMI_CONFIG_PASSPHRASE: {type: Secret, secret: {name: hello, key: passphrase}}
  destroyOnFinalize: true
