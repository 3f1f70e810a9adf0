"""The mixture-of-experts layer's benchmarks."""
