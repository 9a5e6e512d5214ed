"""From the caller's tables to the columns that trees are grown on."""
