"""Link prediction: its task, model and picture."""
