"""A log as one page, and as tables for a spreadsheet."""
