metadata: {name: programs.stack.upwell.dev}
spec:
  group: stack.upwell.dev
  names: {kind: Program, listKind: ProgramList, plural: programs, singular: program}
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .metadata.creationTimestamp, name: Age, type: date}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].status', name: Ready, type: string}
    - {jsonPath: .status.artifact.revision, name: Revision, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              files:
                additionalProperties: {type: string}
                type: object
              runtime:
                default: python
                enum: [python]
                type: string
            required: [files]
            type: object
          status:
            default: {observedGeneration: -1}
            properties:
              artifact:
                properties:
                  digest: {type: string}
                  lastUpdateTime: {format: date-time, type: string}
                  revision: {type: string}
                  size: {type: integer}
                required: [revision, digest, size, lastUpdateTime]
                type: object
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
              observedGeneration: {default: -1, type: integer}
              waitingSince: {format: date-time, type: string}
            type: object
        required: [spec]
        type: object
    served: true
    storage: true
    subresources:
      status: {}
