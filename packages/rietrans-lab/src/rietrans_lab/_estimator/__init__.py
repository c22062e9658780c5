"""What all estimators share: scikit-learn's conventions, domains, units and a network."""
