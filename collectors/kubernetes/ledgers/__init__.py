"""One module for each ledger, over one shared read of the cluster."""
