apiVersion: v1
kind: ConfigMap
metadata:
  name: release
  namespace: greeter
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
data:
  image: "{{ .ReleaseImage }}"
