"""Classes or numbers of samples: their reading, estimators, task, pictures and saved form."""
