"""A file for each command: its options, and the work that no other command shares."""
