"""The pytest plugin: a test for each question, and for each of the gate's requirements."""
