"""Read the files that people have, and write the ones that they ask for."""
