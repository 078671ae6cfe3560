apiVersion: v1
kind: Namespace
metadata:
  name: greeter
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
