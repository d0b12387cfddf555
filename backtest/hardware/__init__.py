"""Where work runs: the devices, and each worker's share of them."""
