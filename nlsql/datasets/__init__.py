"""Gets the data that runs need: public benchmarks, samples of them, and Stack Exchange sites."""
