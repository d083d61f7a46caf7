"""The page's figures, drawn by Matplotlib. Each function gives None if it has nothing to draw."""
