"""What the tasks of `rietrans train` share: their interface, labels, splits and pictures."""
