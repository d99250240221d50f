"""Learning a pack: collect traces once, then train on them."""
