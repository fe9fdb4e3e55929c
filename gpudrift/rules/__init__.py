"""The rules, each written once over the joined facts."""
