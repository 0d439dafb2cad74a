"""The workloads. Each module here is a family, with a list named WORKLOADS."""
