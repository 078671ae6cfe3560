"""The provider `local`: a cluster is real processes on the operator's host, which outlive the operator."""
