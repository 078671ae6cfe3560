"""Small operators to read, and to try things on."""
