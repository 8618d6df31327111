"""What every stage runs on: compilation, vector instructions, threads, seeds and progress."""
