"""The book of cash and holdings, with costs, margin and corporate actions. It serves every broker."""
