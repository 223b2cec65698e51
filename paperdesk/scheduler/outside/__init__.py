"""Accounts that trade at an outside broker: sending orders, collecting fills, and reconciling."""
