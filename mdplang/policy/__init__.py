"""Policies that run step by step, without their spec."""
