"""Full Bayesian fits, by the No-U-Turn sampler."""
