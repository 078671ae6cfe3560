"""What a ClusterExtensionRevision does: roll its phases out, keep them there, and tear them down."""
