"""What `benchmark_runner.py` compares ttlit with."""
