"""What every part uses, and what knows nothing of graphs: errors, settings, files and limits."""
