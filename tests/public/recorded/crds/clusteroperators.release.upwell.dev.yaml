metadata: {name: clusteroperators.release.upwell.dev}
spec:
  group: release.upwell.dev
  names:
    kind: ClusterOperator
    listKind: ClusterOperatorList
    plural: clusteroperators
    shortNames: [co]
    singular: clusteroperator
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: '.status.versions[?(@.name=="operator")].version', name: Version, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Available")].status', name: Available, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].status', name: Progressing, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Degraded")].status', name: Degraded, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            default: {}
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    reason: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    type: {type: string}
                  required: [type, status]
                  type: object
                type: array
                x-kubernetes-list-map-keys: [type]
                x-kubernetes-list-type: map
              contract: {type: string}
              failure: {type: the contract's failure tree}
              observedGeneration: {type: integer}
              relatedObjects:
                items:
                  properties:
                    group: {type: string}
                    name: {type: string}
                    namespace: {type: string}
                    resource: {type: string}
                  required: [resource]
                  type: object
                type: array
              versions:
                items:
                  properties:
                    name: {type: string}
                    version: {type: string}
                  required: [name, version]
                  type: object
                type: array
              waitingSince: {format: date-time, type: string}
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
