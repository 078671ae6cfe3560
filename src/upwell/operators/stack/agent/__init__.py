"""The agent: a gRPC server that drives the Pulumi CLI in one workspace. It starts often, so it imports little."""
