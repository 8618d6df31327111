"""From neighbours to a fuzzy graph: memberships, set operations and targets."""
