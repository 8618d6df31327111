"""The model file: plain arrays and JSON, under a version number and a checksum."""
