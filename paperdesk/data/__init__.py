"""What comes in: files, vendors and checks, and the versioned data sets that they fill."""
