"""Files from a directory or an image, verified and within a size limit."""
