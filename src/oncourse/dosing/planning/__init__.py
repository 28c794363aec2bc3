"""Schedules settled in advance for one patient."""
