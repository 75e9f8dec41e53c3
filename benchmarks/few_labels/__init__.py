"""The few-label benchmark: the default classifier, its controls and its peers, on the same draws of labels."""
