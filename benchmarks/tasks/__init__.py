"""Links and whole graphs: beside PyG, and by depth."""
