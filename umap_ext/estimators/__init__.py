"""scikit-learn's interface to the pipeline."""
