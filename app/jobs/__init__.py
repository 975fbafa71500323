"""Training, in processes of its own, from the queue in the store."""
