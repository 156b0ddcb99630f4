"""Facts about IR. An analysis changes nothing."""
