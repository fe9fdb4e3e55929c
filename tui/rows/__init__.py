"""Pure builders that turn results into the rows of each view."""
