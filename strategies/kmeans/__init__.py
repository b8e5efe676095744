"""K-Means on technical features, holding the cluster with most momentum."""
