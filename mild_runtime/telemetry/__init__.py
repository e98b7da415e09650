"""Counters, probes, KPI sources and KPI tables."""
