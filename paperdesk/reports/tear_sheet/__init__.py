"""An account's tear sheet. `sheet` puts it together, from a module a section."""
