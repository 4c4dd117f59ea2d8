"""The parts of `gmm`."""
