"""From the user's data to counted words and samples."""
