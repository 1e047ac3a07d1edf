"""Metrics, the attacker, explanations and the report."""
