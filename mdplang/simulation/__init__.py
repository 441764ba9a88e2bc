"""Seeded runs of a policy, and their statistics."""
