"""Edge lists and node tables, as people save them."""
