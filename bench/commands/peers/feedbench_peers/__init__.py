"""Runs other loaders for `feedbench peers`. docs/peers.md says what an adapter is."""
