"""The operator's labels, annotations and other names in its API group."""

GROUP = "extension.upwell.dev"
VERSION = "v1alpha1"

TEARDOWN = f"{GROUP}/teardown"
OBJECT_DATA = f"{GROUP}/object-data"

# Labels.
OWNER_KIND = f"{GROUP}/owner-kind"
OWNER_NAME = f"{GROUP}/owner-name"
RETAINED_BY = f"{GROUP}/retained-by"
MIGRATED = f"{GROUP}/migrated-from-helm"
CATALOG_NAME = f"{GROUP}/metadata.name"

# Annotations.
PACKAGE_NAME = f"{GROUP}/package-name"
BUNDLE_NAME = f"{GROUP}/bundle-name"
BUNDLE_VERSION = f"{GROUP}/bundle-version"
BUNDLE_REFERENCE = f"{GROUP}/bundle-reference"
MIGRATE_FROM_HELM = f"{GROUP}/migrate-from-helm"
CONTENT_DIGEST = f"{GROUP}/content-digest"
SOURCE_DIGEST = f"{GROUP}/source-digest"
CONFIG_DIGEST = f"{GROUP}/config-digest"
CERTIFICATE_FOR = f"{GROUP}/certificate-for"
"""On a Secret of a revision: it is to hold a serving certificate for the Service of this name."""
CERTIFICATE_FROM = f"{GROUP}/certificate-from"
"""NAMESPACE/NAME of such a Secret, on a CRD or webhook configuration that trusts it, or a Deployment that mounts it."""
CERTIFICATE_DIGEST = f"{GROUP}/certificate-digest"


def owner_labels(extension: str) -> dict[str, str]:
    """Return the labels of all that is made for `extension`."""
    return {OWNER_KIND: "ClusterExtension", OWNER_NAME: extension}
