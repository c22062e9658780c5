"""What all estimators share: scikit-learn's conventions, domains and a network."""
