"""Active and standby controllers on one PostgreSQL database."""
