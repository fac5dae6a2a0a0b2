"""A scripted stand-in for the model's API, for the demo, tests and benchmarks. All else that they run is real."""
