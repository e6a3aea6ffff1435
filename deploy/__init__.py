"""Devices, and `fit`, which takes labelled data all the way to one. Users import these names from `clausewright`."""
