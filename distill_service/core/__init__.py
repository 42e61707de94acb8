"""The service's logic, as pure functions: no event loop, clock, database, network or metrics."""
