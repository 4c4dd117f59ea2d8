"""The parts of the agglomerative and divisive methods: building a hierarchy, and cutting it."""
