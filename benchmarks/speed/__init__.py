"""Times on the CPU, for docs/performance.md."""
