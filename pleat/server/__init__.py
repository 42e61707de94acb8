"""The gRPC runtime: everything about a call that is the same for both services."""
