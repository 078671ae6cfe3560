"""The manifests that deploy an operator: its CRDs, its RBAC and its Deployment.

All of it is derived from what the handlers declare, so the rules grant no more than the code may use. `installation`
puts the parts together for `upwell manifests`. No cluster is asked.
"""
