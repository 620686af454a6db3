"""Every sentence, table, plot and export of a result."""
