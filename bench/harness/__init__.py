"""Measures Tern beside its peers. docs/benchmarks.md describes the method, and how to add a suite."""
