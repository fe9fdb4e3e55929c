"""Pure builders that turn one result into a page of detail."""
