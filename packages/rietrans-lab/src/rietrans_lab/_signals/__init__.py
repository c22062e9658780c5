"""`SignalClassifier`: its members, their vote, and the patterns."""
