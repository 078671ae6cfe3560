"""The provider `capi`: a Cluster becomes Cluster API objects, and their controllers do the work."""
