"""The work that several commands share. Most steps give a `Report`."""
