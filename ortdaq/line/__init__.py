"""The end-of-line test: data sets of units, recipes, their validation, and the line that judges with them."""
