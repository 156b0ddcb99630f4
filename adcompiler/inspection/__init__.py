"""What a derivative can say about itself: `source`, `explain` and `find_nan`."""
