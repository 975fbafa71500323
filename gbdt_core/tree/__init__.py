"""Growing one tree from gradients: histogram, best split, partition, and their driver."""
