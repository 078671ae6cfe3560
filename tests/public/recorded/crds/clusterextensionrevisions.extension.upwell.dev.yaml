metadata: {name: clusterextensionrevisions.extension.upwell.dev}
spec:
  group: extension.upwell.dev
  names: {kind: ClusterExtensionRevision, listKind: ClusterExtensionRevisionList, plural: clusterextensionrevisions, singular: clusterextensionrevision}
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: '.status.conditions[?(@.type=="Available")].status', name: Available, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].status', name: Progressing, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].reason', name: Reason, type: string}
    - {jsonPath: .metadata.creationTimestamp, name: Age, type: date}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              collisionProtection:
                enum: [Prevent, IfNoController, None]
                type: string
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
              lifecycleState:
                default: Active
                enum: [Active, Archived]
                type: string
                x-kubernetes-validations:
                - {message: an archived revision cannot become active again, rule: oldSelf == 'Active' || self == 'Archived'}
              phases:
                items:
                  properties:
                    collisionProtection:
                      enum: [Prevent, IfNoController, None]
                      type: string
                    name: {maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$', type: string}
                    objects:
                      default: []
                      items:
                        properties:
                          collisionProtection:
                            enum: [Prevent, IfNoController, None]
                            type: string
                          object: {type: object, x-kubernetes-preserve-unknown-fields: true}
                          ref:
                            properties:
                              key: {maxLength: 253, minLength: 1, type: string}
                              name: {maxLength: 253, minLength: 1, type: string}
                              namespace: {maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$', type: string}
                            required: [name, key]
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - {message: set exactly one of object and ref, rule: has(self.object) != has(self.ref)}
                      maxItems: 50
                      type: array
                  required: [name]
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
                - {message: each phase needs a name of its own, rule: 'self.all(a, self.exists_one(b, a.name == b.name))'}
              progressDeadlineMinutes: {maximum: 720, minimum: 1, type: integer}
              progressionProbes:
                default: []
                items:
                  properties:
                    assertions:
                      items:
                        properties:
                          conditionEqual:
                            properties:
                              status: {type: string}
                              type: {type: string}
                            required: [type, status]
                            type: object
                          fieldValue:
                            properties:
                              fieldPath: {maxLength: 200, minLength: 1, type: string}
                              value: {type: string}
                            required: [fieldPath, value]
                            type: object
                          fieldsEqual:
                            properties:
                              fieldA: {maxLength: 200, minLength: 1, type: string}
                              fieldB: {maxLength: 200, minLength: 1, type: string}
                            required: [fieldA, fieldB]
                            type: object
                          type:
                            enum: [ConditionEqual, FieldsEqual, FieldValue]
                            type: string
                        required: [type]
                        type: object
                        x-kubernetes-validations:
                        - {message: 'set conditionEqual when type is ConditionEqual, and only then', rule: (self.type == 'ConditionEqual') == has(self.conditionEqual)}
                        - {message: 'set fieldsEqual when type is FieldsEqual, and only then', rule: (self.type == 'FieldsEqual') == has(self.fieldsEqual)}
                        - {message: 'set fieldValue when type is FieldValue, and only then', rule: (self.type == 'FieldValue') == has(self.fieldValue)}
                      maxItems: 20
                      minItems: 1
                      type: array
                    selector:
                      properties:
                        groupKind:
                          properties:
                            group: {default: '', type: string}
                            kind: {type: string}
                          required: [kind]
                          type: object
                        label:
                          properties:
                            matchExpressions:
                              default: []
                              items:
                                properties:
                                  key: {type: string}
                                  operator:
                                    enum: [In, NotIn, Exists, DoesNotExist]
                                    type: string
                                  values:
                                    default: []
                                    items: {type: string}
                                    type: array
                                required: [key, operator]
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties: {type: string}
                              default: {}
                              type: object
                          type: object
                        type:
                          enum: [GroupKind, Label]
                          type: string
                      required: [type]
                      type: object
                      x-kubernetes-validations:
                      - {message: 'set groupKind when type is GroupKind, and only then', rule: (self.type == 'GroupKind') == has(self.groupKind)}
                      - {message: 'set label when type is Label, and only then', rule: (self.type == 'Label') == has(self.label)}
                  required: [selector, assertions]
                  type: object
                maxItems: 20
                type: array
              revision:
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
              serviceAccount:
                properties:
                  name: {maxLength: 253, minLength: 1, type: string}
                  namespace: {maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$', type: string}
                required: [name, namespace]
                type: object
            required: [revision, collisionProtection, phases]
            type: object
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
              failure: {type: the contract's failure tree}
              missingRules:
                items:
                  properties:
                    apiGroups:
                      items: {type: string}
                      type: array
                    namespace: {type: string}
                    nonResourceURLs:
                      items: {type: string}
                      type: array
                    resourceNames:
                      items: {type: string}
                      type: array
                    resources:
                      items: {type: string}
                      type: array
                    verbs:
                      items: {type: string}
                      type: array
                  required: [verbs]
                  type: object
                type: array
              observedGeneration: {default: -1, type: integer}
              observedPhases:
                items:
                  properties:
                    digest: {type: string}
                    name: {type: string}
                    objects:
                      items:
                        properties:
                          apiVersion: {type: string}
                          kind: {type: string}
                          name: {type: string}
                          namespace: {type: string}
                        required: [apiVersion, kind, name]
                        type: object
                      type: array
                  required: [name, digest]
                  type: object
                type: array
              waitingSince: {format: date-time, type: string}
            type: object
        required: [spec]
        type: object
    served: true
    storage: true
    subresources:
      status: {}
