# What the component writes to its ClusterOperator once it runs 1.1.0. A patch, not a manifest.
status:
  versions:
    - name: operator
      version: 1.1.0
  conditions:
    - type: Available
      status: "True"
    - type: Degraded
      status: "False"
