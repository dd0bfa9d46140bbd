"""From a model of adults to exposures and doses in children."""
