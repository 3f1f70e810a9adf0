"""HSTU's benchmarks."""
