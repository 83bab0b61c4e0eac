"""From neighbours to a forecast: observations, held-out rows, weights and distributions."""
