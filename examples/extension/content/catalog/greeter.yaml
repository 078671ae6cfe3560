schema: olm.package
name: greeter
defaultChannel: stable
---
schema: olm.channel
package: greeter
name: stable
entries:
  - name: greeter.v1.0.0
  - name: greeter.v1.1.0
    replaces: greeter.v1.0.0
---
schema: olm.bundle
package: greeter
name: greeter.v1.0.0
image: dir:bundles/1.0.0
properties:
  - type: olm.package
    value: {packageName: greeter, version: 1.0.0}
---
schema: olm.bundle
package: greeter
name: greeter.v1.1.0
image: dir:bundles/1.1.0
properties:
  - type: olm.package
    value: {packageName: greeter, version: 1.1.0}
