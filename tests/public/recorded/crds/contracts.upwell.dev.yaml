metadata: {name: contracts.upwell.dev}
spec:
  group: upwell.dev
  names: {kind: Contract, listKind: ContractList, plural: contracts, singular: contract}
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].status', name: Ready, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].reason', name: Reason, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].message', name: Message, type: string}
    - {jsonPath: .metadata.creationTimestamp, name: Age, type: date}
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          status:
            default: {observedGeneration: -1}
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
              failure:
                properties:
                  causes:
                    items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    type: array
                  count: {type: integer}
                  message: {type: string}
                  object:
                    properties:
                      apiVersion: {type: string}
                      kind: {type: string}
                      name: {type: string}
                      namespace: {type: string}
                    required: [apiVersion, kind, name]
                    type: object
                  omitted: {type: integer}
                  reason: {type: string}
                  step: {type: string}
                  terminal: {type: boolean}
                required: [reason, message, terminal]
                type: object
                x-kubernetes-map-type: atomic
              observedGeneration: {default: -1, type: integer}
              waitingSince: {format: date-time, type: string}
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
