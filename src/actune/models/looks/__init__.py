"""Ways to look at a picture beside the average of a backbone's patches."""
