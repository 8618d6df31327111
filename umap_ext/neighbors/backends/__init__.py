"""The indexes that propose candidate neighbours."""
