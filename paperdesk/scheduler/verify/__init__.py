"""Replaying an account from its start, to show that it traded what its strategy, models and data gave."""
