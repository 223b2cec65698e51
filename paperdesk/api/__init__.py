"""The functions behind the commands, where they span layers."""
