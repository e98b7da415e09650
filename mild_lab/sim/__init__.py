"""The lab without the lab: simulated links, switches and services under the real runtime."""
