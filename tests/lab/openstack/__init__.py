"""The real Keystone, Placement and Nova on loopback, over simulated cards."""
