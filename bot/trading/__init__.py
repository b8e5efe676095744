"""The one trading path: decide, plan, execute, reconcile."""
