metadata: {name: updates.stack.upwell.dev}
spec:
  group: stack.upwell.dev
  names: {kind: Update, listKind: UpdateList, plural: updates, singular: update}
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .spec.workspaceName, name: Workspace, type: string}
    - {jsonPath: .spec.type, name: Type, priority: 1, type: string}
    - {jsonPath: .status.startTime, name: Start Time, priority: 1, type: date}
    - {jsonPath: .status.endTime, name: End Time, priority: 1, type: date}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].status', name: Progressing, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Failed")].status', name: Failed, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Complete")].status', name: Complete, type: string}
    - {jsonPath: .status.permalink, name: URL, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              continueOnError: {default: false, type: boolean}
              expectNoChanges: {default: false, type: boolean}
              expectNoRefreshChanges: {type: boolean}
              idleTimeout: {default: 30m, maxLength: 32, pattern: '^(0|(([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|h|m|s))+)$', type: string}
              message: {maxLength: 2048, minLength: 1, type: string}
              parallel: {maximum: 100000, minimum: 1, type: integer}
              refresh: {default: false, type: boolean}
              remove: {default: false, type: boolean}
              replace:
                default: []
                items: {maxLength: 2048, minLength: 1, type: string}
                type: array
              stackName:
                maxLength: 320
                type: string
                x-kubernetes-validations:
                - {message: 'write it like dev or acme/shop/dev: letters, digits, ''_'', ''.'' and ''-'', with no ''-'' at the start', rule: 'self.matches(''^[A-Za-z0-9_.][A-Za-z0-9_.-]*(/[A-Za-z0-9_.][A-Za-z0-9_.-]*){0,2}$'')'}
              target:
                default: []
                items: {maxLength: 2048, minLength: 1, type: string}
                type: array
              targetDependents: {default: false, type: boolean}
              ttlAfterCompleted: {maxLength: 32, pattern: '^(0|(([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|h|m|s))+)$', type: string}
              type:
                default: up
                enum: [up, preview, refresh, destroy]
                type: string
              workspaceName: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
            required: [workspaceName, stackName]
            type: object
            x-kubernetes-validations:
            - {message: is immutable, rule: self == oldSelf}
          status:
            default: {observedGeneration: -1}
            properties:
              changes:
                items: {type: string}
                type: array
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
              endTime: {format: date-time, type: string}
              failure: {type: the contract's failure tree}
              maskedOutputs: {type: object, x-kubernetes-preserve-unknown-fields: true}
              message: {type: string}
              observedGeneration: {default: -1, type: integer}
              outputs: {type: string}
              outputsRevision: {type: string}
              pendingOperations:
                items: {type: string}
                type: array
              permalink: {type: string}
              projectInfo:
                properties:
                  backend: {maxLength: 2048, minLength: 1, type: string}
                  name: {maxLength: 2048, minLength: 1, type: string}
                  runtime: {maxLength: 2048, minLength: 1, type: string}
                required: [name, runtime]
                type: object
              startTime: {format: date-time, type: string}
              waitingSince: {format: date-time, type: string}
            type: object
        required: [spec]
        type: object
        x-kubernetes-validations:
        - {message: metadata.name may have at most 239 characters, rule: size(self.metadata.name) <= 239}
    served: true
    storage: true
    subresources:
      status: {}
