"""Whether the KPI sources and the switches are fit for assurance."""
